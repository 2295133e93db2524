//! Reads a crate's files into a [`Tree`].

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Ident, Lit, Meta, UseTree, Visibility};

use crate::tree::{Item, Module, ModuleId, ROOT, SourcePath, Tree, Use};

pub(crate) fn read_crate(root: &Path) -> Result<Tree> {
    let mut tree = Tree::default();
    tree.modules.push(Module { name: "crate".into(), file: root.into(), ..Module::default() });
    read_items(&mut tree, ROOT, &read_file(root)?, &folder_of(root))?;
    Ok(tree)
}

fn read_file(path: &Path) -> Result<Vec<syn::Item>> {
    let source =
        std::fs::read_to_string(path).with_context(|| format!("reading {}", path.display()))?;
    let file = syn::parse_file(&source).with_context(|| format!("parsing {}", path.display()))?;
    Ok(if is_test_only(&file.attrs) { Vec::new() } else { file.items })
}

/// Fills in the module `id`, whose children's files are in `folder`.
fn read_items(tree: &mut Tree, id: ModuleId, items: &[syn::Item], folder: &Path) -> Result<()> {
    for item in items {
        if is_test_only(attributes(item)) {
            continue;
        }
        if let syn::Item::Mod(child) = item {
            read_child(tree, id, child, folder)?;
            continue;
        }
        let module = &mut tree.modules[id];
        module.items.extend(defined(item));
        Collector { module, variables: BTreeSet::new() }.visit_item(item);
    }
    Ok(())
}

fn read_child(
    tree: &mut Tree,
    parent: ModuleId,
    child: &syn::ItemMod,
    folder: &Path,
) -> Result<()> {
    let name = child.ident.to_string();
    let parent_file = &tree.modules[parent].file;
    let mut child_folder = folder.join(&name);
    let file = if child.content.is_some() {
        parent_file.clone()
    } else if let Some(path) = path_attribute(&child.attrs) {
        let file = folder_of(parent_file).join(path);
        child_folder = folder_of(&file);
        file
    } else if child_folder.join("mod.rs").exists() {
        child_folder.join("mod.rs")
    } else {
        child_folder.with_extension("rs")
    };
    let items = match &child.content {
        Some((_, items)) => items,
        None => &read_file(&file)?,
    };

    let id = tree.modules.len();
    let full_name = format!("{}::{name}", tree.modules[parent].name);
    tree.modules.push(Module { name: full_name, file, parent: Some(parent), ..Module::default() });
    tree.modules[parent].children.insert(name, id);
    read_items(tree, id, items, &child_folder)
}

fn folder_of(file: &Path) -> PathBuf {
    file.with_file_name("")
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        matches!(&attribute.meta, Meta::List(list) if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
    })
}

fn attributes(item: &syn::Item) -> &[Attribute] {
    match item {
        syn::Item::Const(item) => &item.attrs,
        syn::Item::Enum(item) => &item.attrs,
        syn::Item::Fn(item) => &item.attrs,
        syn::Item::Impl(item) => &item.attrs,
        syn::Item::Macro(item) => &item.attrs,
        syn::Item::Mod(item) => &item.attrs,
        syn::Item::Static(item) => &item.attrs,
        syn::Item::Struct(item) => &item.attrs,
        syn::Item::Trait(item) => &item.attrs,
        syn::Item::Type(item) => &item.attrs,
        syn::Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

fn defined(item: &syn::Item) -> Option<Item> {
    let (name, visibility) = match item {
        syn::Item::Const(item) => (&item.ident, &item.vis),
        syn::Item::Enum(item) => (&item.ident, &item.vis),
        syn::Item::Fn(item) => (&item.sig.ident, &item.vis),
        syn::Item::Static(item) => (&item.ident, &item.vis),
        syn::Item::Struct(item) => (&item.ident, &item.vis),
        syn::Item::Trait(item) => (&item.ident, &item.vis),
        syn::Item::Type(item) => (&item.ident, &item.vis),
        syn::Item::Macro(item) => {
            return Some(Item { name: item.ident.as_ref()?.to_string(), public: true });
        }
        _ => return None,
    };
    Some(Item { name: name.to_string(), public: is_public(visibility) })
}

fn is_public(visibility: &Visibility) -> bool {
    !matches!(visibility, Visibility::Inherited)
}

/// Collects the `use` declarations and paths of one item. A `use` inside a function counts as its module's.
struct Collector<'a> {
    module: &'a mut Module,
    /// The variables seen so far in this function. They hide items of the same name.
    variables: BTreeSet<String>,
}

impl Collector<'_> {
    fn add_path(&mut self, segments: Vec<String>, line: usize) {
        if let [name] = segments.as_slice()
            && (name == "self" || self.variables.contains(name))
        {
            return;
        }
        self.module.paths.push(SourcePath { segments, line });
    }

    fn add_use(&mut self, tree: &UseTree, mut segments: Vec<String>, public: bool) {
        let (name, span) = match tree {
            UseTree::Path(path) => {
                segments.push(path.ident.to_string());
                return self.add_use(&path.tree, segments, public);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(tree, segments.clone(), public);
                }
                return;
            }
            UseTree::Name(leaf) => {
                let name = if leaf.ident == "self" {
                    segments.last().cloned()
                } else {
                    Some(leaf.ident.to_string())
                };
                segments.push(leaf.ident.to_string());
                (name, leaf.ident.span())
            }
            UseTree::Rename(leaf) => {
                segments.push(leaf.ident.to_string());
                (Some(leaf.rename.to_string()), leaf.ident.span())
            }
            UseTree::Glob(glob) => {
                segments.push("self".into());
                (None, glob.star_token.span)
            }
        };
        self.module.uses.push(Use {
            path: SourcePath { segments, line: span.start().line },
            name,
            public,
        });
    }

    /// Finds the paths in the arguments of a macro or an attribute, which need not be Rust syntax.
    fn scan(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let [first, after @ ..] = rest {
            rest = after;
            match (first, after) {
                (TokenTree::Group(group), _) => self.scan(group.stream()),
                (TokenTree::Ident(start), _) => rest = self.scan_path(start, after),
                // The second dot of `..` does not start a field.
                (dot, [second, after @ ..]) if is_punct(dot, '.') && is_punct(second, '.') => {
                    rest = after
                }
                // A field or a method.
                (dot, [TokenTree::Ident(_), after @ ..]) if is_punct(dot, '.') => rest = after,
                _ => {}
            }
        }
    }

    /// Adds the path that begins with `start`, and returns the tokens after it.
    fn scan_path<'t>(&mut self, start: &Ident, mut rest: &'t [TokenTree]) -> &'t [TokenTree] {
        let mut segments = vec![start.to_string()];
        while let [first, second, TokenTree::Ident(segment), after @ ..] = rest
            && is_punct(first, ':')
            && is_punct(second, ':')
        {
            segments.push(segment.to_string());
            rest = after;
        }
        // In `name: value` and `name = value`, the name is a label.
        let is_label = matches!(rest, [TokenTree::Punct(next), ..]
            if next.spacing() == Spacing::Alone && matches!(next.as_char(), ':' | '='));
        if segments.len() > 1 || !is_label {
            self.add_path(segments, start.span().start().line);
        }
        rest
    }
}

fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

impl Visit<'_> for Collector<'_> {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.add_use(&item.tree, Vec::new(), is_public(&item.vis));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if let (None, Some(first)) = (&path.leading_colon, path.segments.first()) {
            let segments = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
            self.add_path(segments, first.ident.span().start().line);
        }
        visit::visit_path(self, path);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_test_only(&function.attrs) {
            self.variables.clear();
            visit::visit_impl_item_fn(self, function);
        }
    }

    /// The value comes before the pattern, because in `let name = name()` the call is not yet hidden.
    fn visit_local(&mut self, local: &syn::Local) {
        if let Some(value) = &local.init {
            self.visit_local_init(value);
        }
        self.visit_pat(&local.pat);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        let name = pattern.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            self.add_path(vec![name], pattern.ident.span().start().line);
        } else {
            self.variables.insert(name);
        }
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        let Meta::List(list) = &attribute.meta else { return };
        self.scan(list.tokens.clone());
        // Serde and schemars take paths as strings: `#[serde(with = "crate::time")]`.
        for token in list.tokens.clone() {
            if let TokenTree::Literal(literal) = token
                && let Lit::Str(text) = Lit::new(literal)
                && let Ok(path) = text.parse::<syn::Path>()
                && path.segments.len() > 1
            {
                let mut segments: Vec<_> =
                    path.segments.iter().map(|segment| segment.ident.to_string()).collect();
                // `with` names a module, and means the functions in it. After a function, the extra segment is ignored.
                segments.push("serialize".into());
                self.add_path(segments, text.span().start().line);
            }
        }
    }

    /// `pub(super)` and `pub(in path)` import nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
