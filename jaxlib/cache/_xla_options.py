"""What we know of XLA's options, by their field numbers in its protocol buffers.

Python has no setter for many of them. XLA never gives a number a second meaning, so one table
serves all releases. Tests check it against the descriptors inside each tested release's library.
"""

#: Fields of DebugOptions that only say what to dump, and where.
DUMP_OPTIONS = {
    "xla_dump_autotune_cache_to": 579,
    "xla_dump_autotune_logs_to": 576,
    "xla_dump_buffer_assignment_analysis": 466,
    "xla_dump_compact_gte": 495,
    "xla_dump_compress_protos": 151,
    "xla_dump_disable_metadata": 153,
    "xla_dump_emitter_re": 433,
    "xla_dump_enable_mlir_pretty_form": 185,
    "xla_dump_full_hlo_config": 381,
    "xla_dump_fusion_visualization": 149,
    "xla_dump_hlo_as_dot": 114,
    "xla_dump_hlo_as_html": 116,
    "xla_dump_hlo_as_long_text": 164,
    "xla_dump_hlo_as_proto": 113,
    "xla_dump_hlo_as_riegeli": 498,
    "xla_dump_hlo_as_text": 112,
    "xla_dump_hlo_as_url": 115,
    "xla_dump_hlo_module_re": 110,
    "xla_dump_hlo_pass_re": 111,
    "xla_dump_hlo_pipeline_re": 154,
    "xla_dump_hlo_snapshots": 118,
    "xla_dump_hlo_to_subfolder": 502,
    "xla_dump_hlo_unoptimized_snapshots": 405,
    "xla_dump_include_timestamp": 131,
    "xla_dump_isolated_hlos_pre_and_post_config_assignment": 575,
    "xla_dump_large_constants": 290,
    "xla_dump_latency_hiding_schedule": 182,
    "xla_dump_max_hlo_modules": 132,
    "xla_dump_module_metadata": 144,
    "xla_dump_to": 109,
    "xla_gpu_dump_autotune_logs_to": 292,
    "xla_gpu_dump_autotune_results_to": 222,
    "xla_gpu_dump_autotuned_gemm_fusions": 232,
    "xla_gpu_dump_autotuned_instructions": 445,
    "xla_gpu_dump_cost_model_top_k_candidates_to": 540,
    "xla_gpu_dump_llvmir": 155,
    "xla_gpu_experimental_dump_fdo_profiles": 338,
    "xla_gpu_experimental_dump_gpu_executable": 427,
}

#: Where XLA keeps its own caches, and whether this rank may write to them.
CACHE_OPTIONS = {
    "xla_autotune_cache_dir": 581,
    "xla_autotune_cache_mode": 582,
    "xla_gpu_experimental_autotune_cache_mode": 324,
    "xla_gpu_experimental_autotuner_cache_dir": 407,
    "xla_gpu_kernel_cache_file": 306,
    "xla_gpu_per_fusion_autotune_cache_dir": 310,
}

#: The backend's part of the key holds what these lead to: the CUDA tools, and the devices.
COVERED_OPTIONS = {"xla_gpu_cuda_data_dir": 61, "xla_force_host_platform_device_count": 102}

LEFT_OUT = DUMP_OPTIONS | CACHE_OPTIONS | COVERED_OPTIONS

#: These name files that the compiler reads, so the files' contents join the key.
INPUT_FILE_OPTIONS = {
    "xla_candidate_configs_file": 544,
    "xla_gpu_algorithm_denylist_path": 128,
    "xla_gpu_compileiq_db_path": 588,
    "xla_gpu_experimental_collective_perf_table_path": 377,
    "xla_gpu_experimental_matmul_perf_table_path": 383,
    "xla_gpu_gemm_autotuner_override_file": 434,
    "xla_gpu_llvm_ir_file": 150,
    "xla_gpu_load_autotune_results_from": 223,
    "xla_gpu_override_triton_configs_file": 578,
    "xla_gpu_pgle_profile_file_or_directory_path": 210,
    "xla_gpu_ptx_file": 127,
    "xla_gpu_target_config_filename": 261,
    "xla_gpu_topology_filename": 554,
    "xla_load_autotune_cache_from": 580,
}

#: These choose the CUDA compiler.
CUDA_OPTIONS = {
    "xla_gpu_cuda_data_dir": 61,
    "xla_gpu_libnvjitlink_mode": 343,
    "xla_gpu_enable_llvm_module_compilation_parallelism": 268,
}

# The tables below give names to `explain`. A field that they lack is in the key all the same.

#: Fields of DebugOptions that JAX's own settings change.
NAMED_DEBUG_OPTIONS = {
    "xla_backend_optimization_level": 31,
    "xla_disable_hlo_passes": 30,
    "xla_llvm_disable_expensive_passes": 73,
}

COMPILE_OPTIONS = {
    "argument_layouts": 1,
    "parameter_is_tupled_arguments": 2,
    "executable_build_options": 3,
    "profile_version": 5,
    "env_option_overrides": 7,
}

BUILD_OPTIONS = {
    "debug_options": 3,
    "num_replicas": 4,
    "num_partitions": 5,
    "device_assignment": 9,
    "allow_spmd_sharding_propagation_to_output": 12,
    "fdo_profile": 14,
    "allow_spmd_sharding_propagation_to_parameters": 18,
    "use_shardy_partitioner": 19,
    "optimization_level": 24,
    "memory_fitting_level": 25,
}
