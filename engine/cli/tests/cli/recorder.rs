//! A server on loopback that notes how each request was addressed and who sent it. It speaks HTTP and
//! HTTPS on one port, and refuses every request, so that a command ends at once.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, ServerConfig, ServerConnection, SignatureScheme};

use crate::user::User;

/// Makes a CA, the server's certificate, and the client certificates `ann` and `bob`. That of `bob` has
/// no extensions, so that OpenSSL before 3.2 makes it of X.509 version 1.
const MAKE_CERTIFICATES: &str = "set -e; mkdir pki; cd pki
new_key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
leaf='-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE'
openssl req -x509 $new_key -keyout ca.key -out ca.crt -subj /CN=ca
openssl req -x509 $new_key $leaf -keyout server.key -out server.crt -subj /CN=server \
    -addext subjectAltName=IP:127.0.0.1,DNS:api.test
openssl req -x509 $new_key $leaf -keyout ann.key -out ann.crt -subj /CN=ann
openssl ecparam -name prime256v1 -genkey -out bob.key
openssl req -new -key bob.key -subj /CN=bob | openssl x509 -req -CA ca.crt -CAkey ca.key -out bob.crt";

pub struct Recorder {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Recorder {
    /// Leaves the certificates and keys in the user's folder `pki`.
    pub fn start(user: &User) -> Self {
        user.shell(MAKE_CERTIFICATES).exits(0);
        let certificate =
            |name| CertificateDer::from_pem_file(user.path(&format!("pki/{name}.crt"))).unwrap();
        let clients = Arc::new(["ann", "bob"].map(|name| (name, certificate(name))));
        let key = PrivateKeyDer::from_pem_file(user.path("pki/server.key")).unwrap();
        #[expect(deprecated, reason = "it takes the one provider that the command is built with")]
        let builder = ServerConfig::builder();
        let verifier = Arc::new(AnyClient(builder.crypto_provider().clone()));
        let builder = builder.with_client_cert_verifier(verifier);
        let tls = Arc::new(builder.with_single_cert(vec![certificate("server")], key).unwrap());

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let recorder = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = recorder.requests.clone();
        spawn(move || {
            for stream in listener.incoming().flatten() {
                _ = serve(stream, &tls, &*clients, &requests);
            }
        });
        recorder
    }

    /// The different descriptions of the requests since the last call.
    pub fn take(&self) -> Vec<String> {
        // Connections are served in turn, so all earlier ones are noted once this one has been closed.
        let mut last = TcpStream::connect(self.address).unwrap();
        last.shutdown(std::net::Shutdown::Write).unwrap();
        last.read_to_end(&mut Vec::new()).unwrap();
        let mut requests = std::mem::take(&mut *self.requests.lock().unwrap());
        requests.dedup();
        requests
    }
}

fn serve(
    mut stream: TcpStream,
    tls: &Arc<ServerConfig>,
    clients: &[(&str, CertificateDer)],
    requests: &Mutex<Vec<String>>,
) -> io::Result<()> {
    const TLS_HANDSHAKE: u8 = 0x16;
    let mut first_byte = [0];
    stream.peek(&mut first_byte)?;
    if first_byte != [TLS_HANDSHAKE] {
        return answer(&mut stream, vec!["http".into()], requests);
    }
    let mut connection = ServerConnection::new(tls.clone()).unwrap();
    connection.complete_io(&mut stream)?;
    let mut facts = vec!["https".to_owned()];
    facts.extend(connection.server_name().map(|name| format!("for {name}")));
    if let Some([presented, ..]) = connection.peer_certificates() {
        let (name, _) = clients.iter().find(|(_, certificate)| certificate == presented).unwrap();
        facts.push(format!("certificate of {name}"));
    }
    answer(&mut rustls::Stream::new(&mut connection, &mut stream), facts, requests)
}

/// A description has the `facts` of the connection, the path's prefix, and the headers that name a user.
fn answer(
    stream: &mut (impl Read + Write),
    mut facts: Vec<String>,
    requests: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let lines = BufReader::new(&mut *stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let prefix = ["/api", "/version"].iter().find_map(|start| path.split_once(start)).unwrap().0;
    if !prefix.is_empty() {
        facts.push(format!("under {prefix}"));
    }
    let mut headers = Vec::new();
    for (name, value) in head.iter().filter_map(|line| line.split_once(": ")) {
        match name.to_lowercase() {
            name if name == "authorization" => facts.push(value.to_owned()),
            name if name.starts_with("impersonate-") => headers.push(format!("{name}={value}")),
            _ => {}
        }
    }
    headers.sort();
    facts.extend(headers);
    requests.lock().unwrap().push(facts.join(", "));
    stream.write_all(b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-length: 5\r\n\r\nnoted")?;
    stream.flush()
}

/// Asks for a certificate, and takes any or none. rustls's own verifier cannot read one of version 1.
#[derive(Debug)]
struct AnyClient(Arc<CryptoProvider>);

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
