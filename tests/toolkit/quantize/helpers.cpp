#include "toolkit/quantize/helpers.h"

#include <cmath>
#include <cstring>
#include <future>
#include <random>

#include "base/files.h"
#include "engine/engine.h"
#include "engine/runner/model_runner.h"

namespace halfbyte {

std::map<std::string, std::string> files_of(const std::filesystem::path& folder) {
    std::map<std::string, std::string> files;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
        files[entry.path().filename()] = read_file(entry.path());
    }
    return files;
}

std::vector<float> decode_all(const StoredMatrix& matrix) {
    const MatrixBand band = matrix.read_all();
    const std::size_t columns = band.shape.columns;
    std::vector<float> values(band.shape.rows * columns);
    for (int row = 0; row < band.shape.rows; ++row) {
        band.decode_row(row, std::span(values).subspan(row * columns, columns));
    }
    return values;
}

std::vector<float> values_of(const Checkpoint& checkpoint, const std::string& module) {
    const MatrixShape shape = checkpoint.matrix_layout(module).shape;
    return decode_all(checkpoint.matrix(module, shape.rows, shape.columns));
}

std::string random_words(int count) {
    std::mt19937 random(1);
    std::string text;
    for (int i = 0; i < count; ++i) {
        text += random() % 6 == 0 ? ' ' : static_cast<char>('a' + random() % 26);
    }
    return text;
}

StoredMatrix matrix_of(const std::vector<float>& values, int columns) {
    MatrixBand band;
    band.resize({WeightFormat::f32, 0, columns}, static_cast<int>(values.size()) / columns);
    std::memcpy(band.values.data(), values.data(), band.values.size());
    return StoredMatrix::in_memory("m", std::move(band));
}

std::vector<float> score(const std::filesystem::path& model, std::unique_ptr<Backend> backend,
                         const std::vector<std::int32_t>& prompt,
                         const LoadQuantization& quantization) {
    const ModelConfig config = read_model_config(model / "config.json");
    Checkpoint checkpoint(model);
    quantize_at_load(checkpoint, config, quantization);

    std::vector<float> scores;
    std::promise<void> ending;
    const auto listen = [&](const Update& update, double /*seconds*/) {
        for (const ScoredToken& token : update.prompt_scores) {
            scores.push_back(token.logprob);
        }
        if (update.finish) {
            ending.set_value();
        }
    };
    Engine engine(std::make_unique<ModelRunner>(config, checkpoint, std::move(backend),
                                                SizingOptions{.max_running = 1}),
                  {});
    engine.submit({{Request{.prompt = prompt, .max_new_tokens = 1, .score_prompt = true}, listen}});
    ending.get_future().wait();
    return scores;
}

double mean_distance(const std::vector<float>& left, const std::vector<float>& right) {
    ensure(left.size() == right.size(), "the same tokens were scored");
    double sum = 0;
    for (std::size_t i = 0; i < left.size(); ++i) {
        sum += std::abs(left[i] - right[i]);
    }
    return sum / static_cast<double>(left.size());
}

}  // namespace halfbyte
