add_executable(gpu_kit_test kit_test.cpp)
target_include_directories(gpu_kit_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gpu_kit_test PRIVATE hb_gpu_kit GTest::gmock_main)
target_compile_options(gpu_kit_test PRIVATE -O0)
add_test(NAME gpu_kit COMMAND gpu_kit_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# Its refusals ignore their arguments, which UBSan would take for a wrong call.
add_library(stand_in_driver MODULE driver/answers.cpp driver/refusals.cpp)
target_include_directories(stand_in_driver PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(stand_in_driver PRIVATE -fno-sanitize=all)
set_target_properties(stand_in_driver PROPERTIES UNITY_BUILD OFF)

add_test(NAME kit_script
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/script_test.sh $<TARGET_FILE:halfbyte>
                 $<TARGET_FILE:stand_in_driver>
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(kit_script PROPERTIES SKIP_RETURN_CODE 77)
