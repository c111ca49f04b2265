# Usage: awk -v mended=OUT.s -f mend_waits.awk IN.s
#
# "s_waitcnt lgkmcnt(N)" lets a wave's last N accesses to shared memory stay in flight. Clang 22
# counts global_load_lds among those, which the chip does not, so a kernel would use what it has not
# yet read (llvm/llvm-project PR 179305). This takes those loads off each N.

{ text[NR] = $0; name[NR] = $1 }
$1 ~ /^s_c?branch/ { jumps_to[$2 ":"] = jumps_to[$2 ":"] " " NR }

function follow(line, left, loads) {
    if (!((line, left, loads) in followed)) {
        followed[line, left, loads] = 1
        paths[++path_count] = line " " left " " loads
    }
}

# Goes back over `left` accesses, and returns `loads` plus the loads among them. It leaves other ways
# into a label to be followed later.
function loads_before(line, left, loads,    sources, count) {
    while (left > 0 && --line > 0) {
        if (name[line] ~ /^(hb_.*:|s_branch|s_endpgm)$/ || text[line] ~ /lgkmcnt\(0\)/)
            break
        loads += name[line] ~ /^global_load_lds/
        left -= name[line] ~ /^(global_load_lds|ds_)/
        if (name[line] in jumps_to)
            for (count = split(jumps_to[name[line]], sources); count > 0; --count)
                follow(sources[count], left, loads)
    }
    return loads
}

function most_loads_before(line, accesses,    most, path, loads) {
    split("", followed)
    for (follow(line, accesses, 0); path_count > 0; most = loads > most ? loads : most) {
        split(paths[path_count--], path)
        loads = loads_before(path[1], path[2], path[3])
    }
    return most
}

END {
    for (at = 1; at <= NR; ++at) {
        line = text[at]
        if (match(line, /lgkmcnt\([0-9]+/)) {
            count = substr(line, RSTART + 8, RLENGTH - 8) + 0
            sub(/lgkmcnt\([0-9]+/, "lgkmcnt(" (count - most_loads_before(at, count)), line)
        }
        print line > mended
    }
}
