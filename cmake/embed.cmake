# Fills in TEMPLATE for FILES, each of which is named kernels-CHIP, and writes it to OUTPUT.
foreach(file ${FILES})
    string(REGEX REPLACE ".*/kernels-([a-z0-9_]+)\\.[a-z.]+$" "\\1" chip "${file}")
    set(${chip} ".incbin \\\"${file}\\\"")
    file(SHA256 "${file}" hash)
    string(APPEND hashes "${hash}")
endforeach()
configure_file(${TEMPLATE} ${OUTPUT} @ONLY)
file(TOUCH ${OUTPUT})
