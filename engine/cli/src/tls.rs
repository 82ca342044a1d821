//! The cryptography of every TLS connection that the command makes.

use rustls::NamedGroup;

/// Must be called before the first connection is made.
pub fn install_provider() {
    #[expect(deprecated, reason = "the other provider needs more than Rust and a C compiler to build")]
    let mut provider = rustls::crypto::ring::default_provider();
    // The first group is the one that a handshake offers a key for. By default that is P-384, whose
    // handshakes were a quarter of the processor time of an install. A server can still ask for any other.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    // It fails only if a provider is installed already.
    _ = provider.install_default();
}
