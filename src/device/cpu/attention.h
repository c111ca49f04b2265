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
        int width = 0;

        Sums from(std::ptrdiff_t query) const {
            return {values + query * width, parts + query, width};
        }
    };

    /// Queries that read the same keys: some heads of some rows.
    struct Unit {
        RowRun rows;
        KeyRange keys;  // that any of them reads
        int kv_head = 0;
        int first_head = 0;
        int heads = 0;  // of each row
        Sums shared;    // each split's, if threads share them

        int queries() const { return rows.count * heads; }
        Sums sums_of(int split) const { return shared.from(std::ptrdiff_t{split} * queries()); }
    };

    struct Task {
        std::size_t unit = 0;
        int part = 0;  // a split to attend to or a query to merge, unless it is the whole unit
    };

    void list_units(const op::Attend& args);
    void list_tasks(int width);

    void attend_whole(const op::Attend& args, const Unit& unit, KeyPanels& panels) const;
    void merge_shared(const op::Attend& args, const Unit& unit, int query) const;

    void attend_split(const op::Attend& args, const Unit& unit, int split, const Operand& queries,
                      KeyPanels& panels, Sums sums) const;
    static Operand convert_queries(const op::Attend& args, const Unit& unit, KeyPanels& panels);

    // These take the first query of their sums.
    void add_split(Sums split, Sums sums) const;
    void write_output(const op::Attend& args, const Unit& unit, int query, Sums sums) const;

    Machine& machine_;
    std::vector<KeyPanels>& panels_;
    std::vector<Unit> units_;
    std::vector<Task> tasks_;
    std::vector<Task> merges_;
};

}  // namespace halfbyte
