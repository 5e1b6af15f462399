//! Light-curve files in, embedding tables out.
