//! A throwaway certificate authority, and its certificate for `localhost`, which lists no address.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// webpki ignores the common name, and will not take an authority's certificate as a server's.
const CONFIG: &str = "\
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
[leaf]
basicConstraints = critical, CA:FALSE
extendedKeyUsage = serverAuth, clientAuth
subjectAltName = DNS:localhost
";

const NEW_KEY: &str = "-config config -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";

#[derive(Debug)]
pub(crate) struct Certificates {
    dir: TempDir,
    ca_file: PathBuf,
}

impl Certificates {
    pub(crate) fn issue(openssl: &Path) -> Self {
        let dir = TempDir::new().expect("cannot create a directory for certificates");
        fs::write(dir.path().join("config"), CONFIG).expect("cannot configure openssl");
        let run = |args: &str| {
            let output = Command::new(openssl).args(args.split(' ')).current_dir(&dir).output();
            let output = output.expect("cannot run openssl");
            let errors = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "openssl {args} failed:\n{errors}");
        };

        run(&format!("req {NEW_KEY} -subj /CN=ca -keyout ca.key -x509 -extensions ca -out ca.pem"));
        run(&format!("req {NEW_KEY} -subj /CN=localhost -keyout leaf.key -out leaf.csr"));
        run("x509 -req -in leaf.csr -CA ca.pem -CAkey ca.key -set_serial 1 -sha256 \
             -extfile config -extensions leaf -out leaf.pem");
        Self { ca_file: dir.path().join("ca.pem"), dir }
    }

    pub(crate) fn ca_file(&self) -> &Path {
        &self.ca_file
    }

    /// The arguments that make a server present the certificate.
    pub(crate) fn args(&self) -> Vec<String> {
        let file = |name| self.dir.path().join(name).display().to_string();
        [
            ["--tls-cert-file".into(), file("leaf.pem")],
            ["--tls-key-file".into(), file("leaf.key")],
            ["--tls-ca-cert-file".into(), file("ca.pem")],
            ["--tls-auth-clients".into(), "no".into()],
        ]
        .concat()
    }
}
