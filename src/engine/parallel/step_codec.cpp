#include "engine/parallel/step_codec.h"

#include <boost/pfr/core.hpp>

#include <memory>
#include <type_traits>
#include <utility>

#include "base/error.h"

namespace halfbyte {
namespace {

/// Calls `copy` on each run of plain bytes in a struct, a vector or a shared pointer. Writing and
/// reading take this same walk: a const value is being written, and any other is being filled.
template <class Value, class Copy>
void walk_bytes(Value& value, const Copy& copy) {
    constexpr bool kFills = !std::is_const_v<Value>;

    if constexpr (std::is_trivially_copyable_v<Value>) {
        copy(&value, sizeof value);
    } else if constexpr (std::is_aggregate_v<Value>) {
        boost::pfr::for_each_field(value, [&](auto& field) { walk_bytes(field, copy); });
    } else if constexpr (requires { typename Value::element_type; }) {
        bool is_set = value != nullptr;
        walk_bytes(is_set, copy);
        if constexpr (kFills) {
            if (is_set) {
                auto target = std::make_shared<std::remove_const_t<typename Value::element_type>>();
                walk_bytes(*target, copy);
                value = std::move(target);
            }
        } else if (is_set) {
            walk_bytes(*value, copy);
        }
    } else {
        std::size_t size = value.size();
        walk_bytes(size, copy);
        if constexpr (kFills) {
            value.resize(size);
        }
        if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
            copy(value.data(), size * sizeof(typename Value::value_type));
        } else {
            for (auto& item : value) {
                walk_bytes(item, copy);
            }
        }
    }
}

template <class Value>
std::string encode(const Value& value) {
    std::string message;
    walk_bytes(value, [&](const void* first, std::size_t bytes) {
        message.append(static_cast<const char*>(first), bytes);
    });
    return message;
}

template <class Value>
Value decode(std::string_view message) {
    Value value;
    walk_bytes(value, [&](void* first, std::size_t bytes) {
        ensure(bytes <= message.size(), "a step's message is whole");
        message.remove_prefix(message.copy(static_cast<char*>(first), bytes));
    });
    return value;
}

}  // namespace

std::string encode_command(const WorkerCommand& command) {
    return encode(command);
}

WorkerCommand decode_command(std::string_view message) {
    return decode<WorkerCommand>(message);
}

std::string encode_output(const StepOutput& output) {
    return encode(output);
}

StepOutput decode_output(std::string_view message) {
    return decode<StepOutput>(message);
}

}  // namespace halfbyte
