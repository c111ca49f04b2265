#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/tokenizer/load.h"

namespace halfbyte {
namespace {

constexpr std::size_t kDeepestNesting = 64;

/// Receives the parser's events. A tree of a 20 MB file would take far longer to build than the
/// tables take to fill, so those stay empty in the tree.
class TokenizerEvents {
public:
    TokenizerEvents(Json& root, BpeSpec& bpe) : root_(root), bpe_(bpe) {}

    bool null() { return scalar(nullptr); }
    bool boolean(bool value) { return scalar(value); }
    bool number_integer(std::int64_t value) { return scalar(value); }
    bool number_unsigned(std::uint64_t value) { return scalar(value); }
    bool number_float(double value, const std::string& /*text*/) { return scalar(value); }
    bool binary(const Json::binary_t& /*value*/) { return scalar(nullptr); }

    bool string(const std::string& value) {
        if (place_ == Place::merges) {
            add_joined_merge(value);
        } else if (place_ == Place::merge_pair) {
            pair_.push_back(value);
        } else {
            scalar(value);
        }
        return true;
    }

    bool key(const std::string& name) {
        key_ = name;
        if (open_.size() == 1) {
            in_model_ = name == "model";
        }
        return true;
    }

    bool start_object(std::size_t /*size*/) {
        return open(Json::object(), at_table("vocab") ? Place::vocabulary : Place::tree);
    }

    bool start_array(std::size_t /*size*/) {
        if (place_ == Place::merges) {
            place_ = Place::merge_pair;
            pair_.clear();
            return true;
        }
        return open(Json::array(), at_table("merges") ? Place::merges : Place::tree);
    }

    bool end_object() { return close(); }

    bool end_array() {
        if (place_ != Place::merge_pair) {
            return close();
        }
        if (pair_.size() != 2) {
            refuse_entry();
        }
        bpe_.merges.emplace_back(std::move(pair_[0]), std::move(pair_[1]));
        place_ = Place::merges;
        return true;
    }

    static bool parse_error(std::size_t /*offset*/, const std::string& /*token*/,
                            const Json::exception& error) {
        const std::string_view reason = error.what();
        fail("is not valid JSON: {}", reason.substr(reason.find("] ") + 2));
    }

private:
    enum class Place { tree, vocabulary, merges, merge_pair };

    bool at_table(std::string_view name) const {
        return in_model_ && open_.size() == 2 && key_ == name;
    }

    [[noreturn]] void refuse_entry() const {
        if (place_ == Place::vocabulary) {
            fail("the token \"{}\" has no number for an id", key_);
        }
        fail("merge {} is not a pair of tokens", bpe_.merges.size() + 1);
    }

    Json& insert(Json value) {
        if (place_ != Place::tree) {
            refuse_entry();
        }
        if (open_.empty()) {
            return root_ = std::move(value);
        }
        Json& parent = *open_.back();
        return parent.is_array() ? parent.emplace_back(std::move(value))
                                 : parent[key_] = std::move(value);
    }

    bool scalar(Json value) {
        if (place_ == Place::vocabulary && value.is_number()) {
            bpe_.vocabulary.insert_or_assign(key_, read_token_id(value));
        } else {
            insert(std::move(value));
        }
        return true;
    }

    bool open(Json container, Place inside) {
        if (open_.size() == kDeepestNesting) {
            fail("is nested more than {} deep", kDeepestNesting);
        }
        open_.push_back(&insert(std::move(container)));
        place_ = inside;
        return true;
    }

    bool close() {
        open_.pop_back();
        place_ = Place::tree;
        return true;
    }

    /// The older spelling, "left right".
    void add_joined_merge(std::string_view merge) {
        if (merge.starts_with("#version")) {
            return;
        }
        const std::size_t space = merge.find(' ');
        if (space == std::string_view::npos || space != merge.rfind(' ')) {
            refuse_entry();
        }
        bpe_.merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
    }

    Json& root_;
    BpeSpec& bpe_;
    std::vector<Json*> open_;
    Place place_ = Place::tree;
    bool in_model_ = false;
    std::string key_;
    std::vector<std::string> pair_;
};

}  // namespace

Json parse_tokenizer_json(std::string_view text, BpeSpec& bpe) {
    Json root;
    TokenizerEvents events(root, bpe);
    Json::sax_parse(text, &events);
    return root;
}

}  // namespace halfbyte
