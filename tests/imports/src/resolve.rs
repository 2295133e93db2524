//! Follows each path through re-exports, aliases and globs to the module that defines what it names.

use std::collections::BTreeSet;

use crate::tree::{ModuleId, ROOT, SourcePath, Tree, Use};

/// One place where a module names something that another module defines.
pub(crate) struct Import<'a> {
    pub(crate) from: ModuleId,
    pub(crate) to: ModuleId,
    pub(crate) path: &'a SourcePath,
}

/// What a name stands for. One name can be both a module and a function.
#[derive(Clone, Copy)]
enum Target {
    Module(ModuleId),
    ItemIn(ModuleId),
}

pub(crate) fn imports(tree: &Tree) -> Vec<Import<'_>> {
    let mut resolver = Resolver { tree, in_progress: Vec::new() };
    let mut imports = Vec::new();
    for (from, module) in tree.modules.iter().enumerate() {
        // A path in the code is listed only if nothing before it leads to the same module.
        let mut listed = BTreeSet::new();
        for declaration in &module.uses {
            if resolver.reexports_child(from, declaration) {
                continue;
            }
            for target in resolver.resolve(from, &declaration.path.segments) {
                let to = match target {
                    // Naming an enclosing module imports nothing yet. What is then taken from it does.
                    Target::Module(to) if tree.is_within(from, to) => continue,
                    Target::Module(to) | Target::ItemIn(to) => to,
                };
                listed.insert(to);
                imports.push(Import { from, to, path: &declaration.path });
            }
        }
        for path in &module.paths {
            for target in resolver.resolve(from, &path.segments) {
                if let Target::ItemIn(to) = target
                    && listed.insert(to)
                {
                    imports.push(Import { from, to, path });
                }
            }
        }
    }
    imports
}

struct Resolver<'a> {
    tree: &'a Tree,
    /// The lookups under way. Globs can lead back to one of them, and must stop there.
    in_progress: Vec<(ModuleId, &'a str)>,
}

impl<'a> Resolver<'a> {
    fn reexports_child(&mut self, module: ModuleId, declaration: &'a Use) -> bool {
        let segments = &declaration.path.segments;
        let tree = self.tree;
        let mut prefixes =
            (1..=segments.len()).flat_map(|length| self.resolve(module, &segments[..length]));
        declaration.public
            && prefixes.any(|target| matches!(target, Target::Module(id) if tree.modules[id].parent == Some(module)))
    }

    /// What a path written in `from` names. It is empty for a path into another crate.
    fn resolve(&mut self, from: ModuleId, segments: &'a [String]) -> Vec<Target> {
        let mut targets = vec![Target::Module(from)];
        for (position, segment) in segments.iter().enumerate() {
            let module = targets.iter().find_map(|target| match target {
                Target::Module(module) => Some(*module),
                Target::ItemIn(_) => None,
            });
            // The rest of the path is a variant or an associated item.
            let Some(module) = module else { break };
            targets = match segment.as_str() {
                "crate" => vec![Target::Module(ROOT)],
                "self" => vec![Target::Module(module)],
                "super" => {
                    self.tree.modules[module].parent.map(Target::Module).into_iter().collect()
                }
                name => match self.tree.modules[module].children.get(name) {
                    // The path goes on, so it means the child. A search would try the globs in every order.
                    Some(child) if position + 1 < segments.len() => vec![Target::Module(*child)],
                    _ => self.look_up(module, name, from),
                },
            };
            if targets.is_empty() && position > 0 && self.may_be_generated(module, segment) {
                return vec![Target::ItemIn(module)];
            }
        }
        targets
    }

    /// Whether a name that is not found in `module` must come from a macro there, since no `use` can have brought it.
    fn may_be_generated(&self, module: ModuleId, name: &str) -> bool {
        let mut uses = self.tree.modules[module].uses.iter();
        !uses.any(|declaration| declaration.name.as_deref() == Some(name))
    }

    /// What `name` stands for in `module`, as far as the module `viewer` may see it.
    fn look_up(&mut self, id: ModuleId, name: &'a str, viewer: ModuleId) -> Vec<Target> {
        let module = &self.tree.modules[id];
        let sees_private = self.tree.is_within(viewer, id);
        let mut targets: Vec<_> =
            module.children.get(name).copied().map(Target::Module).into_iter().collect();
        if module.items.iter().any(|item| item.name == name && (item.public || sees_private)) {
            targets.push(Target::ItemIn(id));
        }
        if self.in_progress.contains(&(id, name)) {
            return targets;
        }

        self.in_progress.push((id, name));
        let visible =
            || module.uses.iter().filter(|declaration| declaration.public || sees_private);
        let mut named = false;
        for declaration in visible().filter(|declaration| declaration.name.as_deref() == Some(name))
        {
            named = true;
            targets.extend(self.resolve(id, &declaration.path.segments));
        }
        // An item or a `use` of this name hides what a glob brings.
        if !named && !targets.iter().any(|target| matches!(target, Target::ItemIn(_))) {
            for glob in visible().filter(|declaration| declaration.name.is_none()) {
                for source in self.resolve(id, &glob.path.segments) {
                    if let Target::Module(source) = source {
                        targets.extend(self.look_up(source, name, id));
                    }
                }
            }
        }
        self.in_progress.pop();
        targets
    }
}
