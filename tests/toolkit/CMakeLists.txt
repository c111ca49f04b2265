foreach(part common client synth quantize eval bench profile tune plan stand_ins gpu_kit report)
    add_subdirectory(${part})
endforeach()
