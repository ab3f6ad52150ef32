"""The key code that our key was compared with. With any other, JAX's key is part of ours."""

#: The SHA-256 of jax/_src/cache_key.py, and the release that has it. Tests run on each.
KEY_CODE = {
    "8638227e42a906e4d1faefb8fc9423c9ffda65a7aea14e72a3715ad6e46616fb": "0.10.2",
    "8af8a410b83b97a94b26f72980fabc1cf8f1f7666566fde82a45e2b5406ac780": "0.11.2",
    "2b9a145c8b40ba48d2952c604472e016f95ee7484ef3a1f8141abadaafc1c46f": "0.12.1",
    "052f3333261777b8d59caad29786fd0744d4d5b5c2c52135fe2302780f1e45a7": "0.12.2",
}
