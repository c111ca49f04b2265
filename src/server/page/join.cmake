# Joins the page's files into one document, as the header joined_page.h for page.cpp.

function(read_page_files result)
    foreach(name ${ARGN})
        set(file ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
        file(READ ${file} text)
        string(APPEND joined "${text}\n")
    endforeach()
    set(${result} "${joined}" PARENT_SCOPE)
endfunction()

# A Content-Security-Policy names a hash in base64, and CMake gives it in hexadecimal.
function(base64_sha256 result text)
    set(digits ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
    string(SHA256 hex "${text}")
    foreach(start RANGE 0 63 3)
        string(SUBSTRING ${hex}00 ${start} 3 twelve_bits)
        foreach(shift 6 0)
            math(EXPR index "(0x${twelve_bits} >> ${shift}) & 63")
            string(SUBSTRING ${digits} ${index} 1 digit)
            string(APPEND encoded ${digit})
        endforeach()
    endforeach()
    string(SUBSTRING ${encoded} 0 43 encoded)
    set(${result} ${encoded}= PARENT_SCOPE)
endfunction()

block()
    read_page_files(html page.html)
    read_page_files(style page.css)
    # They share one scope, and each uses only those before it.
    read_page_files(script dom.js api.js settings.js transcript.js chat.js plot.js metrics.js main.js)

    base64_sha256(style_hash "${style}")
    base64_sha256(script_hash "${script}")
    string(CONFIGURE "${html}" html @ONLY)

    set(folder ${CMAKE_CURRENT_BINARY_DIR}/page)
    configure_file(${CMAKE_CURRENT_LIST_DIR}/joined_page.h.in ${folder}/joined_page.h @ONLY)
    set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/page.cpp PROPERTIES
        INCLUDE_DIRECTORIES ${folder} SKIP_UNITY_BUILD_INCLUSION ON)
endblock()
