#pragma once

#include <variant>

#include "device/backend.h"

namespace halfbyte {

using AnyOp = std::variant<op::StageTokens, op::RecallTokens, op::Embed, op::Sum, op::RmsNorm,
                           op::LayerNorm, op::Linear, op::HeadLinear, op::RopeAngles, op::Rotate,
                           op::Store, op::SelectKeys, op::Attend, op::Route, op::FeedForward,
                           op::GatherRows, op::Sample, op::KeepSamples, op::Accept, op::ReadClock>;

/// A back end that treats every op alike, to learn what the real forward pass asks for.
class WatchingBackend : public Backend {
public:
    void run(const op::StageTokens& args) final { watch(args); }
    void run(const op::RecallTokens& args) final { watch(args); }
    void run(const op::Embed& args) final { watch(args); }
    void run(const op::Sum& args) final { watch(args); }
    void run(const op::RmsNorm& args) final { watch(args); }
    void run(const op::LayerNorm& args) final { watch(args); }
    void run(const op::Linear& args) final { watch(args); }
    void run(const op::HeadLinear& args) final { watch(args); }
    void run(const op::RopeAngles& args) final { watch(args); }
    void run(const op::Rotate& args) final { watch(args); }
    void run(const op::Store& args) final { watch(args); }
    void run(const op::SelectKeys& args) final { watch(args); }
    void run(const op::Attend& args) final { watch(args); }
    void run(const op::Route& args) final { watch(args); }
    void run(const op::FeedForward& args) final { watch(args); }
    void run(const op::GatherRows& args) final { watch(args); }
    void run(const op::Sample& args) final { watch(args); }
    void run(const op::KeepSamples& args) final { watch(args); }
    void run(const op::Accept& args) final { watch(args); }
    void run(const op::ReadClock& args) final { watch(args); }

private:
    virtual void watch(const AnyOp& call) = 0;
};

}  // namespace halfbyte
