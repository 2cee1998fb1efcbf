//! Joins the pieces that several threads assemble, while they are still in those threads' caches.
//!
//! A piece's place is known once all earlier pieces have told their sizes. Until then its thread keeps
//! it and goes on with other parts, so no thread waits for another.

use std::sync::{Mutex, PoisonError, RwLock};

use super::Sink;
use super::piece::{Piece, Size};
use crate::Result;
use crate::ir::Assembly;

pub struct Whole {
    order: Mutex<Order>,
    /// Threads copy to places of their own under the shared lock, and grow it under the exclusive one.
    piece: RwLock<Piece>,
}

struct Order {
    /// Of each part that has ended.
    sizes: Vec<Option<Size>>,
    /// Of each part up to the first that has not.
    starts: Vec<Size>,
}

impl Whole {
    /// With room for the `expected` size, if there is memory for that guess.
    pub fn new(assembly: &Assembly, parts: usize, expected: Size) -> Whole {
        let mut piece = Piece::new(assembly);
        _ = piece.make_room(expected);
        Whole {
            order: Order { sizes: vec![None; parts], starts: vec![Size::default()] }.into(),
            piece: piece.into(),
        }
    }

    fn note(&self, part: usize, size: Size) {
        let Order { sizes, starts } = &mut *self.order.lock().unwrap_or_else(PoisonError::into_inner);
        sizes[part] = Some(size);
        while let Some(&Some(size)) = sizes.get(starts.len() - 1) {
            starts.push(starts[starts.len() - 1] + size);
        }
    }

    fn start_of(&self, part: usize) -> Option<Size> {
        self.order.lock().unwrap_or_else(PoisonError::into_inner).starts.get(part).copied()
    }

    /// Everything, once each part has been handed in and [placed](Sink::place).
    pub fn into_piece(self) -> Piece {
        let Order { sizes, starts } = self.order.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut piece = self.piece.into_inner().unwrap_or_else(PoisonError::into_inner);
        piece.size = starts[sizes.len()];
        piece
    }
}

impl Sink {
    /// Hands in what it holds as one part of the whole, and is left empty.
    ///
    /// # Safety
    ///
    /// Both must be made for `assembly`, and each part be handed in once.
    pub unsafe fn hand_in(&mut self, assembly: &Assembly, part: usize, whole: &Whole) -> Result<()> {
        whole.note(part, self.piece.size);
        self.waiting.insert(part, std::mem::take(&mut self.piece));
        // SAFETY: the caller's promise.
        let placed = unsafe { self.place(whole) };
        self.piece = self.spares.pop().unwrap_or_else(|| Piece::new(assembly));
        self.clear();
        placed
    }

    /// Copies those of its waiting pieces whose places are known.
    ///
    /// # Safety
    ///
    /// They must have been handed in to this whole.
    pub unsafe fn place(&mut self, whole: &Whole) -> Result<()> {
        while let Some(start) = self.waiting.first_key_value().and_then(|(&part, _)| whole.start_of(part)) {
            let (_, piece) = self.waiting.pop_first().expect("it was just seen");
            let read = || whole.piece.read().unwrap_or_else(PoisonError::into_inner);
            if !read().fits(start + piece.size) {
                whole.piece.write().unwrap_or_else(PoisonError::into_inner).grow(start + piece.size)?;
            }
            // SAFETY: room was made and never shrinks, and the parts' places do not overlap.
            unsafe { piece.copy_into(&read(), start) };
            self.spares.push(piece);
        }
        Ok(())
    }
}
