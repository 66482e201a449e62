//! HTTP/1.1 on a bare socket, so that a test can send what a real client would tidy up or refuse to send.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;

use super::{Headers, LONGEST_WAIT, Reply, Request};

/// Dropping it hangs up.
pub struct Connection {
    reader: BufReader<TcpStream>,
    /// A response to HEAD states a length but has no body.
    pub(super) sent_head_request: bool,
}

impl Connection {
    pub fn open(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_read_timeout(Some(2 * LONGEST_WAIT))?;
        stream.set_write_timeout(Some(2 * LONGEST_WAIT))?;
        Self::over(stream)
    }

    pub fn over(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { reader: BufReader::new(stream), sent_head_request: false })
    }

    /// For timeouts and half-closing.
    pub fn socket(&self) -> &TcpStream {
        self.reader.get_ref()
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.reader.get_mut().write_all(bytes.as_ref())
    }

    /// An empty chunk ends the body.
    pub fn send_chunk(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.send([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    /// The next reply, whole. A transfer that breaks off is an error.
    pub fn reply(&mut self) -> io::Result<Reply> {
        let head = self.reply_head()?;
        Ok(Reply { body: self.body_of(&head)?, ..head })
    }

    /// The body that follows `head`.
    pub fn body_of(&mut self, head: &Reply) -> io::Result<Vec<u8>> {
        let mut unframed = Vec::new();
        if self.sent_head_request || matches!(head.status, 100..200 | 204 | 304) {
            return Ok(unframed);
        }
        match self.framed_body(&head.headers)? {
            Some(body) => Ok(body),
            None => self.reader.read_to_end(&mut unframed).map(|_| unframed),
        }
    }

    /// The next reply's status and headers. Its body is left to `body_of`, `chunk` or `Read`.
    pub fn reply_head(&mut self) -> io::Result<Reply> {
        let line = self.line()?;
        let status = line.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or_else(|| malformed(&line))?;
        Ok(Reply { status, headers: self.headers()?, body: Vec::new() })
    }

    pub fn request(&mut self) -> io::Result<Request> {
        let line = self.line()?;
        let [method, target, _] = line.split(' ').collect::<Vec<_>>()[..] else { return Err(malformed(&line)) };
        let (headers, peer_port) = (self.headers()?, self.socket().peer_addr()?.port());
        let body = self.framed_body(&headers)?.unwrap_or_default();
        Ok(Request { method: method.to_owned(), target: target.to_owned(), headers, body, peer_port })
    }

    /// The next piece of a chunked body, or `None` at its proper end.
    pub fn chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        let line = self.line()?;
        match usize::from_str_radix(&line, 16).map_err(|_| malformed(&line))? {
            0 => self.headers().map(|_trailers| None),
            size => self.exactly(size).and_then(|chunk| self.line().map(|_| Some(chunk))),
        }
    }

    fn framed_body(&mut self, headers: &Headers) -> io::Result<Option<Vec<u8>>> {
        if headers.get("Transfer-Encoding").is_some() {
            let chunks: io::Result<Vec<_>> = std::iter::from_fn(|| self.chunk().transpose()).collect();
            return Ok(Some(chunks?.concat()));
        }
        let read = |length: &str| self.exactly(length.parse().map_err(|_| malformed(length))?);
        headers.get("Content-Length").map(read).transpose()
    }

    fn headers(&mut self) -> io::Result<Headers> {
        let mut headers = Headers::default();
        loop {
            let line = self.line()?;
            match line.split_once(':') {
                Some((name, value)) => headers.add(name, value.trim()),
                None if line.is_empty() => return Ok(headers),
                None => return Err(malformed(&line)),
            }
        }
    }

    fn exactly(&mut self, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.reader.read_exact(&mut bytes).map(|()| bytes)
    }

    fn line(&mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.reader.read_until(b'\n', &mut bytes)?;
        Ok(String::from_utf8_lossy(bytes.strip_suffix(b"\r\n").ok_or(ErrorKind::UnexpectedEof)?).into_owned())
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer)
    }
}

fn malformed(text: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("not HTTP: {text:?}"))
}
