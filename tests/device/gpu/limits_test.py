"""Gives tools/gpu_kernels small made-up kernels, to see that each count and limit does its job."""

import subprocess
import unittest

from tools.gpu_kernels import amd, limits, nvidia, tables
from tools.gpu_kernels.counts import MainLoop

BF16 = "v_mfma_f32_16x16x32_bf16 a[0:3], v[0:3], v[4:7], a[0:3]"
FP4_BY_FP8 = "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[0:3], v[4:11], a[0:3], v12, v13 cbsz:4"
FP4_BY_FP4 = FP4_BY_FP8 + " blgp:4"
PACKED = "v_pk_fma_f32 v[0:1], v[2:3], v[4:5], v[0:1]"
KIB = "buffer_load_dwordx4 v1, s[0:3], 0 offen lds"
WORD = "global_load_dword v1, v[2:3], off"
OTHER = "v_add_u32_e32 v1, v1, v2"
DRAIN = "s_waitcnt vmcnt(0) lgkmcnt(0)"
RELEASE = "buffer_wbl2 sc0 sc1"
SIGNAL = "global_store_dword v[0:1], v2, off sc0 sc1"

LARGE_BF16 = "gemm_bf16_256x256x64_s2"
LARGE_BY_FP8 = "gemm_mxfp4_by_fp8_128x256x256_s2"
LARGE_BY_FP4 = "gemm_mxfp4_by_fp4_128x256x256_s2"


def loop(*body: str, label: str = ".LBB0_1") -> list[str]:
    return [f"{label}:", *body, f"s_cbranch_scc1 {label}"]


def pipeline(product: str, products: int, others: int, loads: int, *more: str) -> list[str]:
    """`others` include the loads of a KiB each, their wait and the branch."""
    padding = [OTHER] * (others - loads - len(more) - 2)
    return loop(*[KIB] * loads, f"s_waitcnt vmcnt({loads})", *[product] * products, *padding, *more)


# Each stands at its limits, or one step short of them.
SOUND = {
    LARGE_BF16: pipeline(BF16, 25, 50, 4),
    "gemm_bf16_16x16x64_s2": pipeline(BF16, 1, 30, 4),
    LARGE_BY_FP8: pipeline(FP4_BY_FP8, 15, 90, 4),
    LARGE_BY_FP4: pipeline(FP4_BY_FP4, 15, 45, 4),
    "attend": pipeline(BF16, 4, 40, 6),
    "delta_rule_narrow": pipeline(PACKED, 8, 22, 2),
    "delta_rule_wide": pipeline(PACKED, 8, 12, 2),
    "score_keys": loop(KIB, "s_waitcnt vmcnt(1)", *loop(BF16, label=".LBB0_2")),
    "exchange": [RELEASE, DRAIN, SIGNAL, *loop(WORD, DRAIN, "ds_read_u16 v30, v2")],
}


def assembly(kernels: dict[str, list[str]]) -> str:
    text = ""
    for name, lines in kernels.items():
        text += f"hb_{name}: ; @hb_{name}\n"
        text += "".join(f"{line}\n" if line.endswith(":") else f"\t{line}\n" for line in lines)
        text += "\ts_endpgm\n.Lfunc_end0:\n"
        text += "; TotalNumVgprs: 64\n; ScratchSize: 0\n; LDSByteSize: 2048\n; Occupancy: 8\n"
    for name in kernels:
        text += f"    .name: hb_{name}\n    .sgpr_spill_count: 0\n    .vgpr_spill_count: 0\n"
    return text


def faults_in(text: str, version: int = 5) -> list[str]:
    kernels = amd.count_kernels(text)
    return [
        *limits.on_any_chip(kernels),
        *limits.on_amd(kernels, version),
        *limits.on_gfx950(kernels),
    ]


class AmdLimits(unittest.TestCase):
    def expect_fault(self, name: str, code: list[str], words: str) -> None:
        (fault,) = faults_in(assembly(SOUND | {name: code}))
        self.assertIn(name, fault)
        self.assertIn(words, fault)

    def test_sound_kernels_pass(self) -> None:
        self.assertEqual(faults_in(assembly(SOUND)), [])

    def test_the_table_has_the_counts(self) -> None:
        table = tables.main_loops(amd.count_kernels(assembly(SOUND)))
        self.assertIn(f"| `{LARGE_BF16}` | 25 | 2.0 | 100 | 0 | 8.0 | 0 | 64 | no |", table)
        self.assertNotIn("exchange", table)

    def test_one_instruction_too_many(self) -> None:
        self.expect_fault(LARGE_BF16, pipeline(BF16, 25, 51, 4), "over 2")
        self.expect_fault(LARGE_BY_FP8, pipeline(FP4_BY_FP8, 15, 91, 4), "over 3")
        self.expect_fault(LARGE_BY_FP4, pipeline(FP4_BY_FP4, 15, 46, 4), "over 3")
        self.expect_fault("attend", pipeline(BF16, 4, 41, 6), "over 10")
        self.expect_fault("delta_rule_narrow", pipeline(PACKED, 8, 23, 2), "over 11")
        self.expect_fault("delta_rule_wide", pipeline(PACKED, 8, 13, 2), "over 6")

    def test_one_load_too_many(self) -> None:
        self.expect_fault(LARGE_BF16, pipeline(BF16, 25, 50, 4, WORD), "under 100")
        self.expect_fault(LARGE_BY_FP8, pipeline(FP4_BY_FP8, 15, 90, 4, WORD), "under 240")
        self.expect_fault(LARGE_BY_FP4, pipeline(FP4_BY_FP4, 15, 45, 4, WORD), "under 240")

    def test_too_little_in_flight(self) -> None:
        self.expect_fault("attend", pipeline(BF16, 4, 40, 5), "10.0 KiB")
        self.expect_fault("delta_rule_wide", pipeline(PACKED, 8, 12, 1), "2.0 KiB")

    def test_a_deep_ring_counts_whole(self) -> None:
        (kernel,) = amd.count_kernels(assembly({"ring": loop(KIB, "s_waitcnt vmcnt(7)", BF16)}))
        self.assertEqual(kernel.loop and kernel.loop.kib_in_flight, 8)

    def test_a_drain(self) -> None:
        self.expect_fault("gemm_fp8_16x16", loop(KIB, DRAIN, BF16), "all of its loads")
        inner = loop(BF16, label=".LBB0_2")
        self.expect_fault("score_keys", loop(KIB, DRAIN, *inner), "all of its loads")

    def test_a_drain_in_a_block_that_lies_after_the_loop(self) -> None:
        main = loop(KIB, "s_cbranch_vccz .LBB0_3", ".LBB0_2:", BF16)
        aside = ["s_endpgm", ".LBB0_3:", DRAIN, "s_branch .LBB0_2"]
        self.expect_fault("gemm_fp8_16x16", main + aside, "all of its loads")

    def test_the_loop_that_multiplies_most_is_the_main_one(self) -> None:
        tail = loop(KIB, DRAIN, BF16, label=".LBB0_2")
        self.assertEqual(faults_in(assembly(SOUND | {"attend": tail + SOUND["attend"]})), [])

    def test_thin_reads(self) -> None:
        for read in ("ds_read_u8", "ds_read_i8", "ds_read_u16", "ds_read_u16_d16_hi"):
            self.expect_fault("score_keys", loop(f"{read} v30, v2", BF16), "one or two bytes")

    def test_a_release_without_its_wait(self) -> None:
        self.expect_fault("exchange", [RELEASE, SIGNAL, DRAIN], "release")
        self.expect_fault("exchange", [RELEASE, "s_waitcnt vmcnt(1)", SIGNAL], "release")
        self.expect_fault("exchange", [RELEASE], "release")

    def test_a_wait_that_counts_a_load_to_shared_memory_among_the_reads(self) -> None:
        def code(between: str) -> list[str]:
            return ["ds_read_b128 v[4:7], v20", between, "s_waitcnt lgkmcnt(1)", "v_mov_b32 v9, v6"]

        self.expect_fault("copy", code("global_load_lds_dwordx4 v[2:3], off"), "before their wait")
        self.assertEqual(faults_in(assembly(SOUND | {"copy": code("ds_read_b32 v8, v20")})), [])

    def test_packed_arithmetic_that_goes_wrong(self) -> None:
        for bits in ("0,1,0", "1,1,0", "0,0,1"):
            code = f"v_pk_fma_f32 v[0:1], v[2:3], v[4:5], v[6:7] op_sel:[{bits}]"
            self.expect_fault("copy", [code], "packed")

    def test_the_build_swaps_its_operands(self) -> None:
        swaps = {
            "v_pk_add_f32 v[0:1], v[2:3], s[4:5] op_sel:[0,1] op_sel_hi:[1,0] neg_lo:[0,1]": (
                "v_pk_add_f32 v[0:1], s[4:5], v[2:3] op_sel:[1,0] op_sel_hi:[0,1] neg_lo:[1,0]"
            ),
            "v_pk_fma_f32 v[0:1], 0.5, v[4:5], v[6:7] op_sel:[0,1,0] op_sel_hi:[0,1,1]": (
                "v_pk_fma_f32 v[0:1], v[4:5], 0.5, v[6:7] op_sel:[1,0,0] op_sel_hi:[1,0,1]"
            ),
        }
        for given, swapped in swaps.items():
            self.expect_fault("copy", [given], "packed")
            command = ["awk", "-f", "cmake/mend_packed.awk", "-f", "cmake/mend_waits.awk"]
            text = assembly(SOUND | {"copy": [given]})
            mended = subprocess.check_output(
                [*command, "-v", "mended=/dev/stdout"], input=text, text=True
            )
            self.assertEqual(mended, assembly(SOUND | {"copy": [swapped]}))
            self.assertEqual(faults_in(mended), [])

    def test_spills(self) -> None:
        for count in ("ScratchSize", "sgpr_spill_count", "vgpr_spill_count"):
            text = assembly(SOUND).replace(f"{count}: 0", f"{count}: 4", 1)
            self.assertEqual(faults_in(text), [f"{LARGE_BF16} spills"])

    def test_a_limit_that_meets_no_kernel(self) -> None:
        for part in ("bf16", "by_fp8", "by_fp4", "attend", "rule_wide", "exchange"):
            rest = {name: code for name, code in SOUND.items() if part not in name}
            (fault,) = faults_in(assembly(rest))
            self.assertTrue(fault.startswith("no "), fault)
        self.expect_fault("score_keys", [BF16], "no loop")

    def test_a_newer_code_object(self) -> None:
        (fault,) = faults_in(assembly(SOUND), amd.code_object_version(b"\x7fELF\2\1\1\x40\4"))
        self.assertIn("version 6", fault)

    def test_a_missing_matrix_instruction(self) -> None:
        code = {"piped_bf16_8x16_4": "mma.sync", "attend": "mma.sync", "embed": ""}
        self.assertEqual(list(limits.matrix_instructions("sm_90", code)), [])
        self.assertEqual(len(list(limits.matrix_instructions("sm_90a", code))), 1)
        self.assertEqual(len(list(limits.matrix_instructions("gfx950", code))), 2)


def sass(text: str, counts_on: int = 7, waits_for: int | None = None) -> str:
    control = counts_on << 5 | (0 if waits_for is None else 1 << 11 + waits_for)
    return f"   /*0010*/   {text} ;  /* 0x0 */\n      /* {control << 41:#018x} */\n"


def sass_loop(label: str, *body: str) -> str:
    return f"{label}:\n" + "".join(body) + sass(f"@P0 BRA `({label})")


def hopper_loop(name: str, code: str) -> MainLoop | None:
    return nvidia.count_loop(name, nvidia.read_code(code + sass("EXIT")))


MMA = "HMMA.16816.F32.BF16 R4, R8, R12, R4"
COPY = sass("LDGSTS.E.BYPASS.128 [R5], desc[UR8][R2.64]")


class HopperCounts(unittest.TestCase):
    def test_groups_of_copies(self) -> None:
        for left, drains, kib in ((2, 0, 3), (0, 1, 1)):
            wait = sass(f"DEPBAR.LE SB0, {left:#x}")
            body = (COPY, COPY, sass("LDGDEPBAR", counts_on=0), wait, sass("LDS.U16 R6, [R14]"))
            code = sass_loop(".L_x_0", *body, *[sass(MMA)] * 4)
            self.assertEqual(hopper_loop("attend", code), MainLoop(4, 6, 16, drains, kib, 1))

    def test_loads_into_registers(self) -> None:
        def drains(*boards: int) -> int | None:
            turns = (
                sass(MMA, waits_for=board) + sass("LDG.E R5, desc[UR8][R4.64]", counts_on=board)
                for board in boards
            )
            counted = hopper_loop("attend", sass_loop(".L_x_0", *turns))
            return counted.drains if counted else None

        self.assertEqual(drains(1, 2), 0)
        self.assertEqual(drains(1, 1), 2)

    def test_a_loading_loop_apart(self) -> None:
        wait = sass("SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [R16+URZ], R5")
        product = sass("HGMMA.64x64x16.F32.BF16 R24, gdesc[UR4], R24")
        bulk = sass("UBLKCP.S.G [UR10], [UR4], UR6")
        code = (
            sass("@P1 BRA `(.L_x_2)")
            + sass_loop(".L_x_0", sass("NOP"), sass_loop(".L_x_1", wait), product, product)
            + sass("EXIT")
            + sass_loop(".L_x_2", sass("NOP"), sass_loop(".L_x_3", wait), bulk, COPY)
        )
        # A stage is 32 columns of 64 rows and 64 outputs: 8 KiB, for four waves.
        expected = MainLoop(2, 1, 32, 0, 3 * 2, 0, loader_instructions=6)
        self.assertEqual(hopper_loop("piped_bf16_64x64_3", code), expected)

    def test_what_ptxas_reports(self) -> None:
        def faults(stack: int, stores: int, remark: str = "") -> list[str]:
            report = (
                f"{remark}\nCompiling entry function 'hb_attend' for 'sm_90a'\n"
                f"{stack} bytes stack frame, {stores} bytes spill stores\nUsed 40 registers\n"
            )
            return list(limits.on_any_chip(nvidia.count_kernels(report, "")))

        self.assertEqual(faults(0, 0), [])
        self.assertEqual(faults(8, 0), ["attend spills"])
        self.assertEqual(faults(0, 8), ["attend spills"])
        remark = "wgmma.mma_async instructions are serialized due to x in the function 'hb_attend'"
        self.assertIn("wait for one another", faults(0, 0, remark)[0])
