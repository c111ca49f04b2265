#pragma once

#include <vector>

#include "device/cpu/key_panels.h"

namespace halfbyte {

class AttentionOp {
public:
    /// The workspace that the longest row needs.
    static std::size_t workspace_bytes(const OpLimits& limits);

    AttentionOp(Machine& machine, std::vector<KeyPanels>& panels)
        : machine_(machine), panels_(panels) {}

    void run(const op::Attend& args);

private:
    /// For each of a unit's queries: values summed with unnormalised weights, and those weights.
    struct Sums {
        float* values = nullptr;
        SoftmaxPart* parts = nullptr;
    };

    /// Queries that read the same keys: some heads of some rows.
    struct Unit {
        RowRun rows;
        int kv_head = 0;
        int first_head = 0;
        int heads = 0;  // of each row
        int splits = 0;
        Sums shared;  // each split's, if threads share them

        int queries() const { return rows.count * heads; }
        Sums sums_of(int split, int width) const;
    };

    struct Task {
        std::size_t unit = 0;
        int split = 0;  // unless the task is the whole unit
    };

    void list_units(const op::Attend& args);
    void list_tasks(int width);

    void attend_whole(const op::Attend& args, const Unit& unit, KeyPanels& panels) const;
    void merge_shared(const op::Attend& args, const Unit& unit) const;

    void attend_split(const op::Attend& args, const Unit& unit, int split, const Operand& queries,
                      KeyPanels& panels, Sums sums) const;
    void add_split(const Unit& unit, Sums split, int width, Sums sums) const;
    void write_output(const op::Attend& args, const Unit& unit, Sums sums) const;
    static Operand convert_queries(const op::Attend& args, const Unit& unit, KeyPanels& panels);

    Machine& machine_;
    std::vector<KeyPanels>& panels_;
    std::vector<Unit> units_;
    std::vector<Task> tasks_;
    std::vector<std::size_t> shared_units_;
};

}  // namespace halfbyte
