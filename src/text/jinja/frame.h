#pragma once

#include <memory>

#include "text/jinja/syntax.h"

namespace halfbyte::jinja {

/// The variables of one run of a scope. Frames live on the stack, and no value owns one.
class Frame {
public:
    explicit Frame(Dict variables) : variables_(std::move(variables)) {}
    explicit Frame(const Frame* outer) : outer_(outer) {}

    Frame(const Frame* outer, const Block& block) : outer_(outer) {
        for (const Value& name : block.unset) {
            variables_.set(name, Value::missing(name));
        }
    }

    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;

    void set(const Value& name, Value value) { variables_.set(name, std::move(value)); }

    /// Here or in a frame further out; else null.
    const Value* find(const Value& name) const {
        for (const Frame* frame = this; frame != nullptr; frame = frame->outer_) {
            if (const Value* value = frame->variables_.find(name)) {
                return value;
            }
        }
        return nullptr;
    }

    /// For a macro, which may outlive the frame that it was defined in.
    std::weak_ptr<const Frame*> handle() {
        if (!handle_) {
            handle_ = std::make_shared<const Frame*>(this);
        }
        return handle_;
    }

private:
    const Frame* outer_ = nullptr;
    Dict variables_;
    std::shared_ptr<const Frame*> handle_;
};

}  // namespace halfbyte::jinja
