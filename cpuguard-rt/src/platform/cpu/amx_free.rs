//! For systems where AMX, if there is any, needs no permission.

pub fn is_permitted() -> bool {
    true
}

pub fn request() {}
