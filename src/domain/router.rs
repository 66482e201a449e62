//! Finds the one route that a method and path select, however the path is spelled.

use std::fmt::{self, Display};
use std::str::FromStr;

use foldhash::HashMap;
use http::Method;

use super::path::{self, EncodedSlash, Part, Pattern, Segment};
use super::refusal::{Reason, Refusal};
use super::spelling;

const METHODS: [&str; 10] = ["ANY", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"];

/// One line of a route's `match`, such as `GET|POST /v1/search`.
#[derive(Clone, Debug)]
pub struct Matcher {
    /// `None` stands for any method.
    pub methods: Vec<Option<Method>>,
    pub pattern: Pattern,
}

#[derive(Default, Debug)]
pub struct Router {
    root: Node,
}

pub enum Selection<'a> {
    Route(Selected<'a>),
    /// The path is known, and these are its methods.
    OtherMethods(String),
    Nothing,
}

pub struct Selected<'a> {
    pub route: usize,
    pub pattern: &'a Pattern,
    pub segments: Vec<Segment<'a>>,
}

#[derive(Default, Debug)]
struct Node {
    literals: HashMap<String, Node>,
    /// For parameters with an ending, longest first.
    endings: Vec<(String, Node)>,
    parameter: Option<Box<Node>>,
    rest: Option<Box<Node>>,
    endpoints: Vec<Endpoint>,
}

#[derive(Debug)]
struct Endpoint {
    method: Option<Method>,
    route: usize,
    pattern: Pattern,
}

impl Router {
    /// Fails with the route that already has this method and path.
    pub fn add(&mut self, matcher: &Matcher, route: usize) -> Result<(), usize> {
        let node = matcher.pattern.parts.iter().fold(&mut self.root, |node, part| match part {
            Part::Literal { key, .. } => node.literals.entry(key.clone()).or_default(),
            Part::Parameter { ending: Some(ending), .. } => node.with_ending(&ending.key),
            Part::Parameter { ending: None, .. } => node.parameter.get_or_insert_default(),
            Part::Rest(_) => node.rest.get_or_insert_default(),
        });
        for method in &matcher.methods {
            if let Some(taken) = node.endpoint(method.as_ref()) {
                return Err(taken.route);
            }
            node.endpoints.push(Endpoint { method: method.clone(), route, pattern: matcher.pattern.clone() });
        }
        Ok(())
    }

    pub fn select<'a>(&'a self, method: &Method, path: &'a str) -> Result<Selection<'a>, Refusal> {
        if !path.contains('%') {
            return self.read(method, path, EncodedSlash::Data);
        }
        let selection = self.read_either_way(method, path)?;
        if path::has_odd_escape(path) {
            self.check_odd_escapes(method, path, &selection)?;
        }
        Ok(selection)
    }

    /// A target URL in `{*rest}` may hold `%5C` or `%0A`, provided that no backend could run another route for it.
    fn check_odd_escapes(&self, method: &Method, path: &str, selection: &Selection) -> Result<(), Refusal> {
        let refusal = |problem| {
            Reason::InvalidRequest.because(format!("the path holds a backslash or a control character {problem}"))
        };
        let before_rest = |selected: &Selected| &path[..path.len() - selected.pattern.rest(&selected.segments).len()];
        let route = match selection {
            Selection::Route(selected) if !path::has_odd_escape(before_rest(selected)) => selected.route,
            _ => return Err(refusal("where no route takes one")),
        };
        for reading in path::lenient_readings(path) {
            match self.read_either_way(method, &reading)? {
                Selection::Route(other) if other.route == route => {}
                Selection::Nothing => {}
                _ => return Err(refusal("that could mean either of two routes")),
            }
        }
        Ok(())
    }

    /// Reads `%2F` both as data and as a separator.
    fn read_either_way<'a>(&'a self, method: &Method, path: &'a str) -> Result<Selection<'a>, Refusal> {
        let as_data = self.read(method, path, EncodedSlash::Data)?;
        if !path::has_encoded_slash(path) {
            return Ok(as_data);
        }
        match (as_data, self.read(method, path, EncodedSlash::Separator)?) {
            (only, Selection::Nothing) | (Selection::Nothing, only) => Ok(only),
            (Selection::Route(one), Selection::Route(other)) if one.route == other.route => Ok(Selection::Route(one)),
            (neither @ Selection::OtherMethods(_), Selection::OtherMethods(_)) => Ok(neither),
            _ => Err(Reason::InvalidRequest.because("the path has a %2F that could mean either of two routes")),
        }
    }

    fn read<'a>(&'a self, method: &Method, path: &'a str, slash: EncodedSlash) -> Result<Selection<'a>, Refusal> {
        let segments = path::segments(path, slash)?;
        let Some(node) = self.root.find(&segments)? else {
            return Ok(Selection::Nothing);
        };
        let as_get = || node.endpoint(Some(&Method::GET)).filter(|_| method == Method::HEAD);
        Ok(match node.endpoint(Some(method)).or_else(as_get).or_else(|| node.endpoint(None)) {
            Some(Endpoint { route, pattern, .. }) => Selection::Route(Selected { route: *route, pattern, segments }),
            None => Selection::OtherMethods(node.allowed()),
        })
    }
}

impl Node {
    fn with_ending(&mut self, key: &str) -> &mut Self {
        let at = self.endings.partition_point(|(other, _)| (other.len(), other.as_str()) > (key.len(), key));
        if self.endings.get(at).is_none_or(|(other, _)| other != key) {
            self.endings.insert(at, (key.to_owned(), Self::default()));
        }
        &mut self.endings[at].1
    }

    /// The most specific path. From the left, the order is a literal, the longest ending, a plain parameter and a rest.
    fn find(&self, segments: &[Segment]) -> Result<Option<&Self>, Refusal> {
        let Some((first, later)) = segments.split_first() else {
            return Ok((!self.endpoints.is_empty()).then_some(self));
        };
        if self.endings.iter().any(|(ending, _)| first.parameters_have_ending(ending)) {
            return Err(Reason::InvalidRequest.because("the path has a ; that could mean either of two routes"));
        }
        let endings = self.endings.iter().filter(|(ending, _)| first.has_ending(ending)).map(|(_, node)| node);
        for node in self.literals.get(&*first.key).into_iter().chain(endings).chain(self.parameter.as_deref()) {
            if let Some(found) = node.find(later)? {
                return Ok(Some(found));
            }
        }
        Ok(self.rest.as_deref())
    }

    fn endpoint(&self, method: Option<&Method>) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.method.as_ref() == method)
    }

    fn allowed(&self) -> String {
        let mut methods: Vec<&str> =
            self.endpoints.iter().flat_map(|endpoint| &endpoint.method).map(Method::as_str).collect();
        if methods.contains(&"GET") && !methods.contains(&"HEAD") {
            methods.push("HEAD");
        }
        methods.join(", ")
    }
}

impl Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let methods: Vec<_> = self.methods.iter().map(|method| method.as_ref().map_or("ANY", Method::as_str)).collect();
        write!(f, "{} {}", methods.join("|"), self.pattern)
    }
}

impl FromStr for Matcher {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (methods, path) = text
            .find('/')
            .map(|at| text.split_at(at))
            .filter(|(methods, _)| methods.ends_with(char::is_whitespace))
            .ok_or_else(|| format!("`{text}` is not a method and a path; write it like `GET|POST /v1/search`"))?;
        let parse = |name: &str| match name.trim().to_ascii_uppercase().as_str() {
            "ANY" => Ok(None),
            known if METHODS.contains(&known) => Method::from_str(known).map(Some).map_err(|error| error.to_string()),
            other => Err(spelling::unknown("method", other, METHODS)),
        };
        Ok(Self { methods: methods.split('|').map(parse).collect::<Result<_, _>>()?, pattern: path.trim().parse()? })
    }
}
