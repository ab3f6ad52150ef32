"""The real CUDA plugin compiles for a described GPU. Loading the result would need one."""

import pytest

from cache_package import FolderStore, entry_files, key_in
from cache_runs import packages_in, put_in_place
from checking import compiled
from jaxwright.checks.inspection.gpus import LOG_COMPILER, compiler_in

COMPILE = '''
from jax.experimental.topologies import get_topology_desc
H100 = """platform_name: "CUDA" device_description_str: "NVIDIA H100" gpu_device_info {
    cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
    threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
    block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
    registers_per_block_limit: 65536 registers_per_core_limit: 65536 l2_cache_size: 52428800
    shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
    shared_memory_per_core: 233472 memory_bandwidth: 3352320000000 }"""
gpus = get_topology_desc("", "cuda", target_config=H100, topology="1x1x1").devices
on_gpu = jax.NamedSharding(jax.sharding.Mesh(gpus, "i"), jax.P())
compiled = jax.jit(jax.numpy.sin).lower(jax.ShapeDtypeStruct((8,), "f", sharding=on_gpu)).compile()
assert b"\\x7fELF" in compiled.runtime_executable().serialize()
'''


@pytest.fixture(
    scope="module", params=[pytest.param("0.10.2", marks=pytest.mark.thorough), "0.12.1"]
)
def release(request):
    """0.12.2 has no CUDA wheels on the package index."""
    return request.param


@pytest.fixture(scope="module")
def cuda_site(stock_jax, release, tmp_path_factory):
    wheels = [f"jax-cuda13-{part}=={release}" for part in ("plugin", "pjrt")]
    wheels += ["nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88", "nvidia-nvjitlink==13.0.88"]
    return packages_in(tmp_path_factory.mktemp("cuda"), stock_jax, "--no-deps", *wheels)


@pytest.fixture
def run(runner, release, cuda_site):
    run = runner(release, cuda_site)
    run.environment |= {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": 1, "JAX_PLATFORMS": "cpu"}
    return run


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_xla_keeps_its_own_caches_in_a_folder_that_was_not_there(run, tmp_path, scheme):
    folder = tmp_path / "new/cache"
    settings = {"JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "all"}
    assert run(COMPILE, JAX_COMPILATION_CACHE_DIR=f"{scheme}{folder}", **settings).writes == 1
    assert (len(entry_files(folder)), (folder / "xla_gpu_kernel_cache_file").exists()) == (1, True)
    assert not (tmp_path / "file:").exists()


@pytest.mark.parametrize("nvjitlink", ["there", "turned off", "too old"])
def test_the_key_holds_the_compiler_that_xla_says_it_uses(run, release, nvjitlink, tmp_path):
    settings = dict(LOG_COMPILER)
    if nvjitlink == "turned off":
        settings["XLA_FLAGS"] = "--xla_gpu_enable_libnvjitlink=false"
    code = COMPILE
    if nvjitlink == "too old":
        source = "int nvJitLinkVersion(int *a, int *b) { *a = 12; *b = 4; return 0; }"
        old = compiled(tmp_path / "old.so", source, "-Wl,-soname,libnvJitLink.so.13")
        code = f"import ctypes; ctypes.CDLL({str(old)!r}){COMPILE}"
    used = compiler_in(run(code, **settings).stderr).split()[0]
    assert used == ("nvJitLink" if (nvjitlink, release) == ("there", "0.12.1") else "ptxas")
    (entry,) = entry_files(run.folder)
    backend = FolderStore(run.folder).read(key_in(entry)).label.description["backend"]
    assert backend.keys() & {"nvJitLink", "ptxas", "nvlink"} == {used}


def test_gpu_code_depends_on_the_plugin_its_kernels_and_the_cuda_tools(run, release, cuda_site):
    assert run(COMPILE).writes == 1
    entries = entry_files(run.folder)
    run(COMPILE)
    assert entry_files(run.folder) == entries

    tools = ["bin/ptxas", "bin/nvlink", "lib/libnvJitLink.so.13", "nvvm/libdevice/libdevice.10.bc"]
    tools = [f"nvidia/cu13/{name}" for name in tools]
    libraries = ["jax_cuda13_plugin/_rnn.so", "jax_plugins/xla_cuda13/xla_cuda_plugin.so"]
    for file in (cuda_site / name for name in tools + libraries):
        put_in_place(file, file.read_bytes() + bytes(4))
        file.chmod(0o755)
    run.servers = None
    run(COMPILE)
    assert run.differences() == [
        ("backend", "libdevice"),
        ("backend", "ptxas" if release == "0.10.2" else "nvJitLink"),
        ("libraries", "jax_cuda13_plugin/_rnn.so"),
        ("libraries", "xla_cuda13/xla_cuda_plugin.so"),
    ]
