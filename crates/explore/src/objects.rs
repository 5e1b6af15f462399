//! Objects as points of a space: one vector for each band that an object has.

/// A block of this size takes a few milliseconds to search, and stays in the L3 cache.
const BLOCK_BYTES: usize = 2 << 20;

/// The bands of a table, and the numbers of one band.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub bands: usize,
    pub width: usize,
}

impl Shape {
    pub fn numbers(self) -> usize {
        self.bands * self.width
    }

    pub fn bytes(self) -> usize {
        self.numbers() * size_of::<f32>()
    }

    /// How many objects are read and searched at a time.
    pub fn block(self) -> usize {
        (BLOCK_BYTES / self.bytes()).clamp(96, 4096)
    }
}

/// Some objects of a table, in its order.
#[derive(Clone)]
pub struct Objects {
    pub shape: Shape,
    /// The number of each object's first row in its table.
    pub rows: Vec<u64>,
    /// Bit `b` is set if the object has band `b`.
    pub bands: Vec<u64>,
    /// The observations behind each object's embeddings.
    pub points: Vec<u64>,
    /// `[objects, bands, width]`, with zeros for a missing band.
    pub vectors: Vec<f32>,
}

impl Objects {
    pub fn new(shape: Shape) -> Self {
        Self { shape, rows: Vec::new(), bands: Vec::new(), points: Vec::new(), vectors: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// All bands of an object, joined.
    pub fn vector(&self, object: usize) -> &[f32] {
        &self.vectors[object * self.shape.numbers()..][..self.shape.numbers()]
    }

    pub fn band(&self, object: usize, band: usize) -> Option<&[f32]> {
        let has_it = self.bands[object] >> band & 1 == 1;
        has_it.then(|| &self.vector(object)[band * self.shape.width..][..self.shape.width])
    }

    /// Adds an object without bands.
    pub fn start(&mut self, row: u64) {
        self.rows.push(row);
        self.bands.push(0);
        self.points.push(0);
        self.vectors.resize(self.vectors.len() + self.shape.numbers(), 0.0);
    }

    /// Takes the last object's bands away.
    pub fn restart(&mut self) {
        let last = self.len() - 1;
        (self.bands[last], self.points[last]) = (0, 0);
        self.vectors[last * self.shape.numbers()..].fill(0.0);
    }

    /// Gives the last object a band, and returns the vector to fill. `None` if it has that band already.
    pub fn add_band(&mut self, band: usize, points: u64) -> Option<&mut [f32]> {
        let last = self.len() - 1;
        if self.band(last, band).is_some() {
            return None;
        }
        self.bands[last] |= 1 << band;
        self.points[last] += points;
        Some(&mut self.vectors[last * self.shape.numbers() + band * self.shape.width..][..self.shape.width])
    }

    /// Adds the objects of `others` that `wanted` picks by their index there.
    pub fn extend_from(&mut self, others: &Self, wanted: impl IntoIterator<Item = usize>) {
        for object in wanted {
            self.rows.push(others.rows[object]);
            self.bands.push(others.bands[object]);
            self.points.push(others.points[object]);
            self.vectors.extend_from_slice(others.vector(object));
        }
    }

    /// For each band, the mean of the objects that have it.
    pub fn centre(&self) -> Vec<f32> {
        let mut sums = vec![0.0_f64; self.shape.numbers()];
        for object in 0..self.len() {
            sums.iter_mut().zip(self.vector(object)).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        let mut centre = Vec::with_capacity(sums.len());
        for (band, sums) in sums.chunks_exact(self.shape.width).enumerate() {
            let count = (0..self.len()).filter(|&object| self.band(object, band).is_some()).count().max(1);
            centre.extend(sums.iter().map(|sum| (sum / count as f64) as f32));
        }
        centre
    }
}
