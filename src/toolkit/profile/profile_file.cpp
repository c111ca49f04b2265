#include <nlohmann/json.hpp>

#include "base/result_file.h"
#include "toolkit/profile/profile_result.h"

namespace halfbyte {
namespace {

Json step_json(const StepProfile& step, bool emulated) {
    const std::optional<GpuStep>& gpu = step.gpu;
    const auto time = [&](double seconds) { return emulated ? Json() : Json(1e6 * seconds); };
    const auto count = [&](int launches) { return gpu ? Json(launches) : Json(); };

    Json ops = Json::array();
    for (const OpProfile& op : step.ops) {
        ops.push_back({{"name", op.name},
                       {"rows", op.rows},
                       {"calls", op.calls},
                       {"launches", count(op.launches)},
                       {"microseconds", time(op.seconds)},
                       {"roofline_microseconds", time(op.least_seconds)},
                       {"least_bytes", op.work.bytes},
                       {"multiply_adds", op.work.all_multiply_adds()}});
    }
    return {{"name", step.workload.name()},
            {"streams", step.workload.streams},
            {"rows", step.workload.rows},
            {"depth", step.workload.depth},
            {"drafts", step.workload.drafts},
            {"launches", count(step.launches())},
            {"graphs", gpu ? Json(gpu->graphs) : Json()},
            {"microseconds", time(gpu ? gpu->seconds : step.seconds())},
            {"gpu_microseconds", gpu ? time(gpu->gpu_seconds) : Json()},
            {"host_microseconds", time(gpu ? gpu->host_seconds : step.host_seconds)},
            {"ops", ops}};
}

}  // namespace

Json to_json(const ProfileResult& result) {
    Json json = new_result(kProfileFormat);
    json["model"] = result.model;
    json["device"] = result.device;
    json["emulated"] = result.emulated;
    json["rounds"] = result.rounds;
    json["steps"] = Json::array();
    for (const StepProfile& step : result.steps) {
        json["steps"].push_back(step_json(step, result.emulated));
    }
    return json;
}

}  // namespace halfbyte
