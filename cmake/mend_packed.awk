# Usage: awk -v mended=OUT.s -f mend_packed.awk -f mend_waits.awk IN.s
#
# When packed float32 arithmetic takes its low result from the low half of its first operand and the
# high half of its second, gfx950 now and then gets that result wrong (ROCm/rocMLIR PR 2459).
# Clang 22 writes such instructions. This swaps the two operands, as later versions do
# (llvm/llvm-project PR 232016).

$1 ~ /^v_pk_(add|mul|fma)_f32$/ && / op_sel:\[0,1/ {
    first = $3
    second = $4
    if (second !~ /,$/) {
        sub(/,$/, "", first)
        second = second ","
    }
    $3 = second
    $4 = first

    # A modifier has a bit for each operand, as in op_sel_hi:[1,0].
    for (field = 5; field <= NF; ++field) {
        if (split($field, parts, /:\[/) == 2) {
            bits = parts[2]
            $field = parts[1] ":[" substr(bits, 3, 1) "," substr(bits, 1, 1) substr(bits, 4)
        }
    }
    $0 = "\t" $0
}
