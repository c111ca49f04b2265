set(HALFBYTE_CHIPS gfx950 gfx942 sm_90 CACHE INTERNAL "")
set(HALFBYTE_GPU_SOURCES ${PROJECT_SOURCE_DIR}/src/device/gpu CACHE INTERNAL "")

# The kernels for the emulator, once for each chip and family, with any further flags. Sets
# NAME_targets and NAME_objects.
function(halfbyte_emulated_kernels name)
    set(targets "")
    set(objects "")
    foreach(chip ${HALFBYTE_CHIPS})
        foreach(family light products attention indexer recurrence pooling streams sampler)
            set(target ${name}_${chip}_${family})
            string(TOUPPER ${family} list)
            add_library(${target} OBJECT ${HALFBYTE_GPU_SOURCES}/emulator/bodies.cpp)
            target_link_libraries(${target} PRIVATE hb_device)
            target_compile_definitions(${target} PRIVATE
                                       HALFBYTE_CHIP_HEADER="device/gpu/chips/${chip}.h"
                                       HALFBYTE_FAMILY=${family}
                                       HALFBYTE_FAMILY_HEADER="device/gpu/kernels/${family}.h"
                                       HALFBYTE_FAMILY_KERNELS=HALFBYTE_${list}_KERNELS)
            target_compile_options(${target} PRIVATE -fno-strict-aliasing -Wno-unknown-pragmas ${ARGN})
            set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
            list(APPEND targets ${target})
            list(APPEND objects $<TARGET_OBJECTS:${target}>)
        endforeach()
    endforeach()
    set(${name}_targets ${targets} PARENT_SCOPE)
    set(${name}_objects ${objects} PARENT_SCOPE)
endfunction()

# Compiles the kernels for the real chips, into gpu/ of the build folder, and writes a source that
# embeds them, compressed. Clang does it all, with no vendor's toolkit.
function(halfbyte_code_objects source)
    find_program(HALFBYTE_GPU_COMPILER clang++-22)
    find_program(HALFBYTE_GPU_LINKER ld.lld-22)
    find_program(HALFBYTE_GPU_PACKER zstd)
    set(folder ${PROJECT_BINARY_DIR}/gpu)
    file(MAKE_DIRECTORY ${folder})

    set(chips ${HALFBYTE_CHIPS} sm_90a)
    if(NOT HALFBYTE_GPU_COMPILER OR NOT HALFBYTE_GPU_LINKER OR NOT HALFBYTE_GPU_PACKER)
        message(NOTICE "Without clang-22, lld-22 and zstd, the kernels for gfx950, gfx942 and sm_90 "
                       "are left out, and GPUs are only emulated. `make build GPU=1` adds them.")
        set(chips "")
    endif()

    # Clang writes no list of a device's includes.
    set(src ${PROJECT_SOURCE_DIR}/src)
    file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${src}/base/*.h ${src}/device/*.h ${src}/device/gpu/arguments/*
         ${src}/device/gpu/chips/*
         ${src}/device/gpu/targets/* ${src}/device/gpu/kernels/*)

    set(files "")
    foreach(chip ${chips})
        set(trim "")
        if(chip MATCHES "^gfx")
            set(assembly ${folder}/clang-${chip}.s)
            set(mended ${folder}/kernels-${chip}.s)
            set(mend_packed ${PROJECT_SOURCE_DIR}/cmake/mend_packed.awk)
            set(mend_waits ${PROJECT_SOURCE_DIR}/cmake/mend_waits.awk)
            set(file ${folder}/kernels-${chip}.co)
            set(version -mcode-object-version=5)  # Clang's default, 6, needs ROCm 6.3
            set(flags -x hip -nogpuinc -nogpulib ${version} ${HALFBYTE_GPU_SOURCES}/targets/amd.hip)
            add_custom_command(
                OUTPUT ${file} ${mended}
                COMMAND awk -v mended=${mended} -f ${mend_packed} -f ${mend_waits} ${assembly}
                COMMAND ${HALFBYTE_GPU_COMPILER} --target=amdgcn-amd-amdhsa -mcpu=${chip}
                        ${version} ${mended} -o ${file}
                DEPENDS ${assembly} ${mend_packed} ${mend_waits}
                VERBATIM)
        else()
            # The driver compiles PTX for the chip that it finds. Only Hopper takes sm_90a's.
            # Every driver for a later chip knows PTX 8.6.
            if(chip STREQUAL "sm_90a")
                set(version --cuda-feature=+ptx81)
            else()
                set(version --cuda-feature=+ptx86)
            endif()
            set(assembly ${folder}/kernels-${chip}.ptx)

            # The program embeds this text, of which comments and indentation are an eighth.
            set(trim COMMAND sed -i -E -e "s|[ \t]*//.*||" -e "s/^[ \t]+//" -e "/^$/d" ${assembly})
            set(file ${assembly})
            set(flags -x cuda -nocudainc -nocudalib --cuda-path=${folder} ${version}
                      ${HALFBYTE_GPU_SOURCES}/targets/nvidia.cu)
        endif()
        string(REGEX REPLACE "a$" "" header ${chip})
        add_custom_command(
            OUTPUT ${assembly}
            COMMAND ${HALFBYTE_GPU_COMPILER} ${flags} --offload-device-only --offload-arch=${chip} -S
                    -std=c++20 -O3 -ffp-contract=off -fno-strict-aliasing -DFMT_CONSTEVAL=
                    -Wno-deprecated-literal-operator -I${PROJECT_SOURCE_DIR}/src
                    "-DHALFBYTE_CHIP_HEADER=\"device/gpu/chips/${header}.h\""
                    -o ${assembly}
            ${trim}
            DEPENDS ${inputs}
            COMMENT "Compiling the kernels for ${chip}"
            VERBATIM)
        add_custom_command(
            OUTPUT ${file}.zst
            COMMAND ${HALFBYTE_GPU_PACKER} -19 --quiet --force ${file} -o ${file}.zst
            COMMAND ${CMAKE_COMMAND} -E touch ${file}.zst  # zstd copies its input's time
            DEPENDS ${file}
            VERBATIM)
        list(APPEND files ${file}.zst)
    endforeach()

    set(template ${HALFBYTE_GPU_SOURCES}/vendors/code_objects.cpp.in)
    set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
    add_custom_command(
        OUTPUT ${source}
        COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DTEMPLATE=${template} -DOUTPUT=${source} -P
                ${script}
        DEPENDS ${files} ${template} ${script}
        VERBATIM)
endfunction()
