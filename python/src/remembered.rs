//! Python objects that are looked up once.
//!
//! PyO3's own cells make other threads wait for the one that fills them, which a forked child would do forever.

macro_rules! remembered {
    ($py:expr, $make:expr) => {{
        static OBJECT: once_cell::race::OnceBox<Py<PyAny>> = once_cell::race::OnceBox::new();
        let object = OBJECT.get_or_try_init(|| PyResult::Ok(Box::new($make.into_any().unbind())));
        object.map(|object| object.bind($py))
    }};
}
pub(crate) use remembered;

/// A function of the package's Python half.
macro_rules! helper {
    ($py:expr, $module:literal, $name:literal) => {
        $crate::remembered::remembered!($py, $py.import(concat!("sparsegg.", $module))?.getattr($name)?)
    };
}
pub(crate) use helper;

/// An attribute of a value, by a name that is interned.
macro_rules! attribute {
    ($value:expr, $name:literal) => {
        $crate::remembered::remembered!($value.py(), pyo3::types::PyString::intern($value.py(), $name))
            .and_then(|name| $value.getattr(name.cast::<pyo3::types::PyString>()?))
    };
}
pub(crate) use attribute;
