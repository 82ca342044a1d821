//! Stands in for `registry` in a program that was built without the `http` feature.

fn missing<T>() -> Result<T, String> {
    Err("this program was built without Phaseline's `http` feature".into())
}

pub fn tags(_address: &str) -> Result<Vec<String>, String> {
    missing()
}

pub fn is_chart(_address: &str) -> Result<bool, String> {
    missing()
}

pub fn pull(_address: &str, _max_bytes: u64) -> Result<Vec<u8>, String> {
    missing()
}

pub fn push(_address: &str, _tarball: &[u8], _description: &str, _is_chart: bool) -> Result<String, String> {
    missing()
}
