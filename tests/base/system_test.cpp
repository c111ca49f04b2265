#include "base/system.h"

#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

constexpr std::array kEightCpus{0, 1, 2, 3, 4, 5, 6, 7};

/// Stands in for /proc and /sys on a machine with 1,024,000 bytes available.
class System : public testing::Test {
protected:
    System() { root.write("proc/meminfo", "MemFree:   10 kB\nMemAvailable:   1000 kB\n"); }

    void use_cgroup_v2() {
        root.write("proc/self/cgroup", "0::/pod/job\n");
        root.write("proc/self/mountinfo",
                   "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                   "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
    }

    /// As a container sees it: the mounts begin at the container's own cgroup.
    void use_cgroup_v1() {
        root.write("proc/self/cgroup", "5:cpuset:/\n4:memory:/box/job\n2:cpu,cpuacct:/box\n");
        root.write(
            "proc/self/mountinfo",
            "31 22 0:27 /box /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
            "32 22 0:28 /box /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
    }

    void set(const std::string& file, std::string_view value) {
        root.write("sys/fs/cgroup/" + file, value);
    }

    TempFolder root;
};

TEST_F(System, MemoryIsWhatTheMachineHasWithoutATighterLimit) {
    EXPECT_EQ(available_memory(root.path()), 1'024'000);

    use_cgroup_v2();
    set("pod/job/memory.max", "max\n");
    set("pod/memory.max", "9000000\n");
    EXPECT_EQ(available_memory(root.path()), 1'024'000);
}

TEST_F(System, MemoryIsBoundByTheTightestCgroupWithPageCacheCountedFree) {
    use_cgroup_v2();
    set("pod/job/memory.max", "6000\n");
    set("pod/job/memory.current", "1000\n");
    EXPECT_EQ(available_memory(root.path()), 5000);

    set("pod/memory.max", "8000\n");
    set("pod/memory.current", "7000\n");
    set("pod/memory.stat", "file 3000\nshmem 700\ninactive_file 2000\nactive_file 300\n");
    EXPECT_EQ(available_memory(root.path()), 3300);

    set("pod/job/memory.high", "900\n");
    EXPECT_EQ(available_memory(root.path()), 0);
}

TEST_F(System, MemoryFollowsCgroupV1InAContainer) {
    use_cgroup_v1();
    set("memory/job/memory.limit_in_bytes", "9223372036854771712\n");
    set("memory/memory.limit_in_bytes", "8000\n");
    set("memory/memory.usage_in_bytes", "7000\n");
    set("memory/memory.stat", "inactive_file 5\ntotal_inactive_file 2000\ntotal_active_file 300\n");
    EXPECT_EQ(available_memory(root.path()), 3300);

    set("memory/job/memory.limit_in_bytes", "500\n");
    EXPECT_EQ(available_memory(root.path()), 500);
}

TEST_F(System, HyperthreadsOfOneCoreCountOnce) {
    EXPECT_EQ(available_cores(kEightCpus, root.path()), 8) << "the topology is unknown";

    for (const int cpu : kEightCpus) {
        root.write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
                   fmt::format("{},{}\n", cpu % 4, cpu % 4 + 4));
    }
    EXPECT_EQ(available_cores(kEightCpus, root.path()), 4);
    EXPECT_EQ(available_cores(std::array{1, 5, 6}, root.path()), 2);
}

TEST_F(System, CoresAreBoundByTheCgroupV2Quota) {
    use_cgroup_v2();
    set("pod/job/cpu.max", "max 100000\n");
    EXPECT_EQ(available_cores(kEightCpus, root.path()), 8);
    set("pod/cpu.max", "350000 100000\n");
    EXPECT_EQ(available_cores(kEightCpus, root.path()), 3);
    set("pod/job/cpu.max", "50000 100000\n");
    EXPECT_EQ(available_cores(kEightCpus, root.path()), 1);
}

TEST_F(System, CoresAreBoundByTheCgroupV1Quota) {
    use_cgroup_v1();
    set("cpu,cpuacct/cpu.cfs_period_us", "50000\n");
    set("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    EXPECT_EQ(available_cores(kEightCpus, root.path()), 8);
    set("cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
    EXPECT_EQ(available_cores(kEightCpus, root.path()), 2);
}

TEST_F(System, RefusesMoreThanTheDiskHolds) {
    require_disk_space(root.path(), 1);
    EXPECT_TRUE(fails_with([&] { require_disk_space(root.path(), std::uint64_t{1} << 62); },
                           {"needs", "the disk has only"}));
}

TEST(ThisMachine, HasMemoryAndNoMoreCoresThanCpus) {
    EXPECT_GT(available_memory(), 0);
    EXPECT_LE(available_cores(), std::thread::hardware_concurrency());
}

TEST_F(System, NamesTheFirstProcessorWithItsNumbers) {
    EXPECT_EQ(cpu_name(root.path()), "unknown CPU");

    root.write("proc/cpuinfo",
               "processor\t: 0\ncpu family\t: 25\nmodel\t\t: 17\nmodel name\t: AMD  EPYC \n"
               "stepping\t: 1\n\nprocessor\t: 1\nmodel\t\t: 99\n");
    EXPECT_EQ(cpu_name(root.path()), "25 17 AMD EPYC");
}

}  // namespace
}  // namespace halfbyte
