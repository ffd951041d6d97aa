//! The ratios that Docket is held to, as a table and as a chart.

use std::fmt::{self, Write};

#[derive(Clone, Copy)]
pub enum Figure {
    PerSecond(f64),
    Seconds(f64),
    Bytes(u64),
}

impl Figure {
    /// More is better.
    fn merit(self) -> f64 {
        match self {
            Self::PerSecond(rate) => rate,
            Self::Seconds(seconds) => seconds.recip(),
            Self::Bytes(bytes) => (bytes as f64).recip(),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::PerSecond(rate @ ..1e6) => write!(f, "{:.1}k/s", rate / 1e3),
            Self::PerSecond(rate) => write!(f, "{:.2}M/s", rate / 1e6),
            Self::Seconds(seconds @ ..0.01) => write!(f, "{:.2} ms", seconds * 1e3),
            Self::Seconds(seconds @ ..1.0) => write!(f, "{:.0} ms", seconds * 1e3),
            Self::Seconds(seconds) => write!(f, "{seconds:.2} s"),
            Self::Bytes(bytes @ ..0x10_0000) => write!(f, "{} KiB", bytes >> 10),
            Self::Bytes(bytes) => write!(f, "{} MiB", bytes >> 20),
        }
    }
}

pub struct Score {
    work: String,
    ours: Figure,
    beside: String,
    theirs: Figure,
    required: Option<f64>,
    goal: Option<f64>,
}

impl Score {
    pub fn required(&mut self, ratio: f64) -> &mut Self {
        self.required = Some(ratio);
        self
    }

    pub fn goal(&mut self, ratio: f64) {
        self.goal = Some(ratio);
    }

    fn ratio(&self) -> f64 {
        self.ours.merit() / self.theirs.merit()
    }
}

#[derive(Default)]
pub struct Scores(Vec<Score>);

impl Scores {
    pub fn add(&mut self, work: &str, ours: Figure, beside: &str, theirs: Figure) -> &mut Score {
        self.0.push_mut(Score {
            work: work.into(),
            ours,
            beside: beside.into(),
            theirs,
            required: None,
            goal: None,
        })
    }

    /// Bars on a logarithmic scale, to the right where Docket is ahead.
    pub fn chart(&self) -> String {
        const ROW: usize = 21;
        let (x, height) =
            (|ratio: f64| 640.0 + 46.0 * ratio.log2().clamp(-2.5, 6.0), ROW * self.0.len() + 62);
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 980 {height}' font-family='sans-serif' font-size='12'>\n\
             <rect width='100%' height='100%' fill='#fff'/>\n\
             <text x='10' y='20' font-weight='bold'>How many times as good Docket is. A black mark is the least that it is held to.</text>\n"
        );
        let mut draw = |shape: fmt::Arguments| writeln!(svg, "{shape}").expect("a string takes any write");
        for ratio in [0.25, 1.0, 4.0, 16.0, 64.0] {
            let (x, end) = (x(ratio), height - 22);
            draw(format_args!(
                "<path d='M{x} 32V{end}' stroke='#ccc'/><text x='{x}' y='{}' text-anchor='middle'>{ratio}×</text>",
                end + 15
            ));
        }
        for (score, y) in self.0.iter().zip((34..).step_by(ROW)) {
            let (ratio, label) =
                (score.ratio(), format!("{}, beside {}", score.work, score.beside).replace('`', ""));
            let (from, to, fill) =
                if ratio < 1.0 { (x(ratio), x(1.0), "#d97706") } else { (x(1.0), x(ratio), "#4f46e5") };
            draw(format_args!(
                "<text x='10' y='{0}'>{label}</text><text x='970' y='{0}' text-anchor='end'>{ratio:.2}</text>",
                y + 12
            ));
            draw(format_args!(
                "<rect x='{from:.0}' y='{y}' width='{:.0}' height='15' fill='{fill}'/>",
                to - from
            ));
            score.required.into_iter().for_each(|it| {
                draw(format_args!("<path d='M{:.0} {}v19' stroke='#000' stroke-width='2'/>", x(it), y - 2))
            });
        }
        svg + "</svg>\n"
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| work | Docket | beside | | × as good | required | goal |\n|---|---|---|---|---|---|---|"
        )?;
        for score @ Score { work, ours, beside, theirs, required, goal } in &self.0 {
            let ratio = score.ratio();
            let [required, goal] = [required, goal].map(|target| {
                target.map_or(String::new(), |it| {
                    format!("{} {}", (it * 100.0).round() / 100.0, if ratio < it { "missed" } else { "met" })
                })
            });
            writeln!(f, "| {work} | {ours} | {beside} | {theirs} | {ratio:.2} | {required} | {goal} |")?;
        }
        Ok(())
    }
}
