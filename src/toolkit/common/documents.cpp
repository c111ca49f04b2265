#include "toolkit/common/documents.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_encoding.h"
#include "base/user_files.h"
#include "toolkit/common/records.h"

namespace halfbyte {
namespace {

using Role = Passage::Role;

struct TextField {
    const char* name;
    std::string_view kind;
    Role role;  // of a text that does not state its own
};

// A record is read by the first of these that it fills.
constexpr TextField kTextFields[] = {
    {"text", "text", Role::prose},
    {"messages", "messages", Role::question},
    {"conversations", "sharegpt", Role::question},
    {"conversation", "messages", Role::question},
    {"prompt", "prompts", Role::question},
    {"question", "prompts", Role::question},
    {"turns", "prompts", Role::question},
};

constexpr const char* kAnswerFields[] = {"answer", "completion", "response"};

std::string text_field_names() {
    std::string names;
    for (const TextField& field : kTextFields) {
        names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", field.name);
    }
    return names;
}

/// Gathers the passages of one record.
class PassageReader {
public:
    explicit PassageReader(int line) : line_(line) {}

    void add_field(const Json& value, const TextField& field) {
        if (value.is_array()) {
            for (const Json& message : value) {
                add_message(message, field);
            }
        } else if (value.is_object()) {
            fail("line {} has an object for \"{}\", not a text or a list", line_, field.name);
        } else if (!value.is_null()) {
            add_text(value.is_string() ? value.get<std::string>() : value.dump(), field.role);
        }
    }

    void add_text(std::string_view text, Role role) {
        if (!trimmed(text).empty()) {
            passages.push_back({compose_accents(unify_line_ends(trimmed(text))), role});
        }
    }

    std::vector<Passage> passages;

private:
    static const Json* either_field(const Json& message, const char* openai, const char* sharegpt) {
        const Json* value = find_field(message, openai);
        return value != nullptr ? value : find_field(message, sharegpt);
    }

    void add_message(const Json& message, const TextField& field) {
        if (message.is_string()) {
            add_text(message.get<std::string>(), field.role);
            return;
        }
        const Json* role = either_field(message, "role", "from");
        const Json* content = either_field(message, "content", "value");
        const bool only_calls = content == nullptr && find_field(message, "tool_calls") != nullptr;
        if (only_calls) {
            return;
        }
        if (role == nullptr || !role->is_string() || content == nullptr) {
            fail(R"(line {} has a message in "{}" without "role" and "content", or "from" and )"
                 R"("value")",
                 line_, field.name);
        }
        const std::string speaker = ascii_lower_case(trimmed(role->get<std::string>()));
        const bool asks = is_among(speaker, {"user", "human"});
        add_text(text_of_content(*content), asks ? Role::question : Role::other);
    }

    std::string text_of_content(const Json& content) const {
        if (!content.is_array()) {
            return text_of_part(content);
        }
        std::string text;
        for (const Json& part : content) {
            const std::string more = text_of_part(part);
            text += (text.empty() || more.empty() ? "" : "\n") + more;
        }
        return text;
    }

    /// Empty for a part of another type, such as an image.
    std::string text_of_part(const Json& part) const {
        const Json* text = part.is_object() ? find_field(part, "text") : &part;
        if (text != nullptr && (text->is_string() || text->is_null())) {
            return text->is_null() ? "" : text->get<std::string>();
        }
        if (const Json* type = find_field(part, "type"); type == nullptr || *type == "text") {
            fail("line {} has a message whose content is neither a text nor a list of parts",
                 line_);
        }
        return "";
    }

    int line_;
};

void add_record(const Json& record, int line, Documents& documents) {
    bool known = false;
    for (const TextField& field : kTextFields) {
        const Json* value = find_field(record, field.name);
        if (value == nullptr) {
            continue;
        }
        known = true;
        PassageReader reader(line);
        reader.add_field(*value, field);
        if (reader.passages.empty()) {
            continue;
        }
        for (const char* name : kAnswerFields) {
            const Json* answer = find_field(record, name);
            if (field.kind == "prompts" && answer != nullptr && answer->is_string()) {
                reader.add_text(answer->get<std::string>(), Role::other);
            }
        }
        documents.kind = documents.records.empty() ? field.kind : documents.kind;
        documents.records.push_back(std::move(reader.passages));
        return;
    }
    if (!known) {
        fail("line {} has none of the fields {}", line, text_field_names());
    }
}

std::vector<std::string> columns_to_read(const std::filesystem::path& path) {
    // No other column matters then, and a title such as "Prompt" cannot pass for the header.
    if (has_column(path, "text")) {
        return {"text"};
    }
    std::vector<std::string> columns(std::begin(kAnswerFields), std::end(kAnswerFields));
    for (const TextField& field : kTextFields) {
        if (field.kind == "text" || field.kind == "prompts") {  // a cell holds no messages
            columns.emplace_back(field.name);
        }
    }
    return columns;
}

Documents table_documents(const std::filesystem::path& path, std::size_t most_bytes) {
    const std::vector<std::string> columns = columns_to_read(path);
    Documents documents;
    std::size_t bytes = 0;
    for (const Record& row : read_records(path, {}, columns)) {
        if (bytes > most_bytes) {
            documents.whole = false;
            break;
        }
        Json record;
        for (std::size_t i = 0; i < columns.size(); ++i) {
            record[columns[i]] = row.values[i];
            bytes += row.values[i].size();
        }
        add_record(record, row.line, documents);
    }
    return documents;
}

/// Whether it begins with an object's key or a list of texts, at once or after one other line.
bool begins_as_json(std::string_view text) {
    const auto opens_json = [](std::string_view rest) {
        std::string start(rest.substr(0, 256));
        std::erase_if(start, [](unsigned char letter) { return letter <= ' '; });
        return std::ranges::any_of(std::array{"{\"", "{'", "[{", "[[{", "[\""},
                                   [&](const char* mark) { return start.starts_with(mark); });
    };
    text = trimmed(text);
    return opens_json(text) || opens_json(text.substr(std::min(text.find('\n'), text.size())));
}

Documents text_documents(const std::filesystem::path& path, std::size_t most_bytes,
                         bool may_hold_json) {
    const FileStart start = read_user_start(path, most_bytes);
    Documents documents = {.kind = "text", .whole = start.whole};
    naming_file(path, [&] {
        if (has_json_extension(path) || (may_hold_json && begins_as_json(start.text))) {
            for_each_json_object(start.text, start.whole, [&](const Json& record, int line) {
                add_record(record, line, documents);
            });
        } else {
            documents.records.push_back({{compose_accents(trimmed(start.text))}});
        }
    });
    return documents;
}

}  // namespace

Documents read_passages(const std::filesystem::path& path, std::size_t most_bytes,
                        bool may_hold_json) {
    Documents documents = is_among(ascii_lower_case(path.extension().string()), {".csv", ".tsv"})
                              ? table_documents(path, most_bytes)
                              : text_documents(path, most_bytes, may_hold_json);
    if (documents.records.empty()) {
        fail("{}: has no record with a text in one of the fields {}{}", path.string(),
             text_field_names(),
             documents.whole ? "" : fmt::format(", in its first {} bytes", most_bytes));
    }
    return documents;
}

std::vector<std::string> read_documents(const std::filesystem::path& path) {
    // JSON in a text file is fit to calibrate on, as it is.
    Documents documents =
        read_passages(path, std::numeric_limits<std::size_t>::max(), /*may_hold_json=*/false);

    std::vector<std::string> texts;
    for (std::vector<Passage>& record : documents.records) {
        std::string& text = texts.emplace_back(std::move(record.front().text));
        for (std::size_t i = 1; i < record.size(); ++i) {
            text += "\n\n" + record[i].text;
        }
    }
    return texts;
}

}  // namespace halfbyte
