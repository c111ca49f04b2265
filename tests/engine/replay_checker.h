#pragma once

#include <gtest/gtest.h>

#include <boost/pfr/core.hpp>

#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "device/trace/forwarding_backend.h"

namespace halfbyte {

/// Makes the runner pad its steps, on any device. Before each replay it walks the model anyway, and
/// checks that a key that it knows comes with the same ops, field by field.
class ReplayChecker final : public ForwardingBackend {
public:
    using ForwardingBackend::ForwardingBackend;

    int keys() const { return static_cast<int>(known_.size()); }
    int replays() const { return replays_; }

    /// How often the device asked for the ops of a key.
    int walks() const { return walks_; }

    bool has_graphs() const override { return true; }

    void replay(std::string_view key, FunctionRef<void()> enqueue) override {
        if (key.empty()) {
            enqueue();
            return;
        }
        described_.emplace();
        enqueue();
        const std::string ops = *std::exchange(described_, std::nullopt);
        EXPECT_TRUE(known_.emplace(key, ops).first->second == ops) << "stale graph: " << key;

        ++replays_;
        device().replay(key, [&] {
            ++walks_;
            enqueue();
        });
    }

private:
    void execute(const AnyOp& call) override { take(call); }
    void execute_fused(const FusedOp& call) override { take(call); }

    template <class Call>
    void take(const Call& call) {
        if (!described_) {
            device().run(call);
            return;
        }
        describe_fields(call.index());
        std::visit([this](const auto& args) { this->describe_fields(args); }, call);
    }

    template <class Value>
    void describe_fields(const Value& value) {
        if constexpr (std::is_scalar_v<Value>) {
            const auto bytes = std::as_bytes(std::span(&value, 1));
            described_->append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
        } else if constexpr (std::ranges::range<Value>) {
            describe_fields(value.size());
            for (const auto& item : value) {
                describe_fields(item);
            }
        } else {
            boost::pfr::for_each_field(value,
                                       [this](const auto& field) { this->describe_fields(field); });
        }
    }

    std::optional<std::string> described_;  // while ops are only described
    std::map<std::string, std::string> known_;
    int replays_ = 0;
    int walks_ = 0;
};

}  // namespace halfbyte
