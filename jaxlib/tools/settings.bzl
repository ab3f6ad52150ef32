"""Build settings, which the driver sets in .jax_configure.bazelrc."""

CUDA_MAJORS = [12, 13]

WHEELS = ["jaxlib"] + [
    "jax_cuda{}_{}".format(major, part)
    for major in CUDA_MAJORS
    for part in ["pjrt", "plugin"]
]

SettingInfo = provider("The value of a build setting.", fields = ["value"])

def _setting_impl(ctx):
    return [SettingInfo(value = ctx.build_setting_value)]

string_setting = rule(_setting_impl, build_setting = config.string(flag = True))
list_setting = rule(_setting_impl, build_setting = config.string_list(flag = True))
bool_setting = rule(_setting_impl, build_setting = config.bool(flag = True))

def setting_attrs(*names):
    """The attributes that let a rule read the named settings."""
    return {"_" + name: attr.label(default = Label(":" + name)) for name in names}

def setting(ctx, name):
    """The value of a setting named in the rule's `setting_attrs`."""
    return getattr(ctx.attr, "_" + name)[SettingInfo].value
