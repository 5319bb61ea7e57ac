//! The person or the program at the other end: what is written, what is answered, and Ctrl-C.

use std::cell::{Cell, RefCell};
use std::io::{IsTerminal, Write};
use std::pin::Pin;
use std::sync::Arc;

use serde::Serialize;
use textwrap::{Options, WordSplitter};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::{Mutex, Notify};

use crate::model::printable;

/// Which of the three streams are a terminal.
#[derive(Clone, Copy, Default)]
pub struct Terminal {
    /// Standard output's columns, if it is one.
    pub width: Option<u16>,
    /// All three are.
    pub attended: bool,
}

pub struct Console {
    input: Mutex<Pin<Box<dyn AsyncBufRead>>>,
    out: RefCell<Box<dyn Write>>,
    err: RefCell<Box<dyn Write>>,
    pub terminal: Terminal,
    pub interrupt: Arc<Notify>,
    /// A passing line is on the screen.
    passing: Cell<bool>,
}

impl Console {
    pub fn new(
        input: impl AsyncBufRead + 'static,
        out: impl Write + 'static,
        err: impl Write + 'static,
        terminal: Terminal,
    ) -> Self {
        Self {
            input: Mutex::new(Box::pin(input)),
            out: RefCell::new(Box::new(out)),
            err: RefCell::new(Box::new(err)),
            terminal,
            interrupt: Arc::default(),
            passing: Cell::new(false),
        }
    }

    pub fn of_process() -> Self {
        let (out, err) = (std::io::stdout(), std::io::stderr());
        // A terminal that does not know its size says 0.
        let width =
            out.is_terminal().then(|| comfy_table::Table::new().width().filter(|width| *width > 0).unwrap_or(80));
        let attended = width.is_some() && err.is_terminal() && std::io::stdin().is_terminal();
        Self::new(BufReader::new(tokio::io::stdin()), out, err, Terminal { width, attended })
    }

    /// Turns Ctrl-C into `interrupt`, and with `any_end` also a kill and the loss of the terminal.
    #[cfg(unix)]
    pub fn listen(&self, any_end: bool) {
        use tokio::signal::unix::{SignalKind, signal};
        let mut kinds = vec![SignalKind::interrupt()];
        if any_end {
            kinds.extend([SignalKind::terminate(), SignalKind::hangup()]);
        }
        for mut signals in kinds.into_iter().flat_map(signal) {
            let interrupt = self.interrupt.clone();
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    interrupt.notify_one();
                }
            });
        }
    }

    #[cfg(not(unix))]
    pub fn listen(&self, _any_end: bool) {
        let interrupt = self.interrupt.clone();
        tokio::spawn(async move {
            while tokio::signal::ctrl_c().await.is_ok() {
                interrupt.notify_one();
            }
        });
    }

    /// Prose, which a terminal gets wrapped, with each line's rest indented further than its start.
    pub fn say(&self, text: &str) {
        for line in text.lines() {
            self.say_hanging(line, line.len() - line.trim_start().len() + 2);
        }
    }

    pub fn say_hanging(&self, line: &str, indent: usize) {
        let Some(width) = self.terminal.width else { return self.print(line) };
        let indent = " ".repeat(indent);
        // An id must stay in one piece, to be copied.
        let whole_words = Options::new(width.into()).word_splitter(WordSplitter::NoHyphenation).break_words(false);
        self.print(&textwrap::fill(line, whole_words.subsequent_indent(&indent)));
    }

    /// Lines that must not be broken, such as a table or a command.
    pub fn print(&self, text: &str) {
        self.write(&self.out, &(printable(text) + "\n"));
    }

    pub fn verbatim(&self, text: &str) {
        self.write(&self.out, text);
    }

    pub fn json(&self, value: &impl Serialize) {
        self.verbatim(&(serde_json::to_string_pretty(value).expect("what is shown is plain data") + "\n"));
    }

    /// A remark that is no part of the result.
    pub fn aside(&self, text: &str) {
        self.write(&self.err, &(printable(text) + "\n"));
    }

    /// Shows what is going on, until the next thing is written. Only a person sees it.
    pub fn passing(&self, text: &str) {
        if let Some(width) = self.terminal.width.filter(|_| self.terminal.attended) {
            // The terminal's echo of ^C must fit too, or the line would wrap and could not be erased.
            let room = usize::from(width).saturating_sub(3);
            let line: String = printable(text).replace('\n', " ").chars().take(room).collect();
            self.write(&self.err, &line);
            self.passing.set(true);
        }
    }

    pub async fn confirm(&self, question: &str) -> bool {
        self.write(&self.err, &format!("{question} [y/N] "));
        let mut answer = String::new();
        let read = self.input.lock().await.read_line(&mut answer).await;
        read.is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }

    pub async fn read_up_to(&self, limit: u64) -> std::io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.input.lock().await.as_mut().take(limit).read_to_end(&mut bytes).await?;
        Ok(bytes)
    }

    /// A reader that has gone away is no error: the run goes on, and the exit code still tells its outcome.
    fn write(&self, stream: &RefCell<Box<dyn Write>>, text: &str) {
        if self.passing.take() {
            let _ = self.err.borrow_mut().write_all(b"\r\x1b[K");
        }
        let mut stream = stream.borrow_mut();
        let _ = stream.write_all(text.as_bytes()).and_then(|()| stream.flush());
    }
}
