#pragma once

// The launches of each op that needs to know nothing of weights. `Multiplier` has the rest.

#include "device/fused_ops.h"
#include "device/gpu/device.h"

namespace halfbyte::gpu {

void launch(Device& device, const op::StageTokens& args);
void launch(Device& device, const op::RecallTokens& args);
void launch(Device& device, const op::KeepSamples& args);
void launch(Device& device, const op::Accept& args);
void launch(Device& device, const op::ReadClock& args);
void launch(Device& device, const op::GatherRows& args);
void launch(Device& device, const op::RopeAngles& args);

/// Without `args.rows`, it takes the rows in their order.
void launch_copy(Device& device, const op::GatherRows& args, int rows);

void launch(Device& device, const op::LayerNorm& args);
void launch(Device& device, const op::Rotate& args);
void launch(Device& device, const op::Store& args);
void launch(Device& device, const op::FinishHeads& args);

/// With `experts`, the lone part or addend has not been written, and is their sum.
void launch(Device& device, const op::Sum& args, const ExpertResults& experts = {});
void launch(Device& device, const op::RmsNorm& args, const Rows& encoded,
            const ExpertResults& experts);
void launch(Device& device, const op::PassStreams& args, const Rows& encoded,
            const ExpertResults& experts);

void launch(Device& device, const op::WriteStreams& args);
void launch(Device& device, const op::ReadStreams& args);

void launch(Device& device, const op::LocateEntries& args);
void launch(Device& device, const op::Pool& args);
void launch(Device& device, const op::ListKeys& args);

void launch(Device& device, const op::Route& args, const UseLists& lists = {});

void launch(Device& device, const op::SelectKeys& args);
void launch(Device& device, const op::RotateAndSelect& both);

void launch(Device& device, const op::Attend& args);
void launch(Device& device, const op::RotateAndAttend& args);

void launch(Device& device, const op::Gate& args);
void launch(Device& device, const op::DeltaRule& args);

void launch(Device& device, const op::Sample& args);

}  // namespace halfbyte::gpu
