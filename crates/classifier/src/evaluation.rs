use std::fmt;

use lcembed_common::text::escaped;

/// How well a classifier did on objects that were held out of its training. Each score is a balanced accuracy: the
/// mean, over the classes, of the share that was classed rightly.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// Of the classifier as it is stored.
    pub score: f64,
    /// Of the period and the features alone, if the table has any.
    pub without_network: Option<f64>,
    /// Of the embeddings alone, if they were read.
    pub network_alone: Option<f64>,
    /// The classes, in order.
    pub classes: Vec<String>,
    /// For each true class, how many of its objects got each class.
    pub confusion: Vec<Vec<u64>>,
    /// Objects with no label, with no number at all, or of a class that is too small to learn.
    pub left_out: u64,
}

/// The objects of each class, by the class with their highest score.
pub(crate) fn confusion(scores: &[f32], labels: &[usize], classes: usize) -> Vec<Vec<u64>> {
    let mut counts = vec![vec![0; classes]; classes];
    for (scores, &label) in scores.chunks(classes).zip(labels) {
        counts[label][best(scores)] += 1;
    }
    counts
}

/// The first index of the highest score.
pub(crate) fn best(scores: &[f32]) -> usize {
    (1..scores.len()).fold(0, |best, class| if scores[class] > scores[best] { class } else { best })
}

pub(crate) fn balanced_accuracy(confusion: &[Vec<u64>]) -> f64 {
    let recalls = confusion.iter().enumerate().map(|(class, row)| row[class] as f64 / row.iter().sum::<u64>() as f64);
    recalls.sum::<f64>() / confusion.len() as f64
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (objects, classes) = (self.confusion.iter().flatten().sum::<u64>(), self.classes.len());
        writeln!(f, "Cross-validated balanced accuracy on {objects} objects of {classes} classes: {:.3}", self.score)?;
        if let (Some(without), Some(alone)) = (self.without_network, self.network_alone) {
            writeln!(f, "  without the network: {without:.3}\n  the network alone: {alone:.3}")?;
        }
        if self.left_out > 0 {
            writeln!(f, "Left out {} objects with no label, no numbers, or a class too small to learn", self.left_out)?;
        }
        let names = Vec::from_iter(self.classes.iter().map(|class| escaped(class)));
        let margin = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let width = objects.to_string().len() + 1;
        writeln!(f, "\nEach row is a true class, and each column the class predicted:")?;
        write!(f, "{:margin$}    ", "")?;
        (1..=classes).try_for_each(|class| write!(f, "{class:>width$}"))?;
        for (index, (name, row)) in names.iter().zip(&self.confusion).enumerate() {
            write!(f, "\n{:>3} {name:margin$}", index + 1)?;
            row.iter().try_for_each(|count| write!(f, "{count:>width$}"))?;
        }
        Ok(())
    }
}
