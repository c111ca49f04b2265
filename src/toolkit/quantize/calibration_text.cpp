#include "toolkit/quantize/calibration_text.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/tokenizer.h"
#include "toolkit/common/documents.h"

namespace halfbyte {
namespace {

CalibrationText thin_out(CalibrationText all, std::size_t most_tokens) {
    const double share = static_cast<double>(most_tokens) / static_cast<double>(count_tokens(all));
    CalibrationText chosen;
    std::size_t passed = 0;
    std::size_t taken = 0;
    for (std::vector<TokenId>& sequence : all) {
        passed += sequence.size();
        if (taken < most_tokens &&
            static_cast<double>(taken) < share * static_cast<double>(passed)) {
            sequence.resize(std::min(sequence.size(), most_tokens - taken));
            taken += sequence.size();
            chosen.push_back(std::move(sequence));
        }
    }
    return chosen;
}

}  // namespace

CalibrationText read_calibration_text(const std::filesystem::path& file,
                                      const std::filesystem::path& model, const ModelConfig& config,
                                      int most_tokens, int length, bool add_special_tokens) {
    const std::vector<std::string> documents = read_documents(file);
    const Tokenizer tokenizer(model);
    const std::size_t longest = std::min(length, config.max_positions);

    CalibrationText all;
    for (const std::string& document : documents) {
        const std::vector<TokenId> tokens = tokenizer.encode(document, add_special_tokens);
        for (std::size_t i = 0; i < tokens.size(); ++i) {
            if (tokens[i] >= config.vocab_size) {
                fail("{}: has the token {}, but the model's vocabulary ends at {}", file.string(),
                     tokens[i], config.vocab_size - 1);
            }
            if (i % longest == 0) {
                all.emplace_back();
            }
            all.back().push_back(tokens[i]);
        }
    }
    if (const std::size_t count = count_tokens(all); count < kLeastCalibrationTokens) {
        fail("{}: has {} tokens, but calibration needs at least {}, and thousands to do much good",
             file.string(), count, kLeastCalibrationTokens);
    }
    return thin_out(std::move(all), most_tokens);
}

std::size_t count_tokens(const CalibrationText& text) {
    std::size_t count = 0;
    for (const std::vector<TokenId>& sequence : text) {
        count += sequence.size();
    }
    return count;
}

}  // namespace halfbyte
