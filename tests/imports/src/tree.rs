//! A crate's modules, with the names that each one defines, imports and mentions.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// A module's position in its [`Tree`].
pub(crate) type ModuleId = usize;

pub(crate) const ROOT: ModuleId = 0;

#[derive(Default)]
pub(crate) struct Tree {
    pub(crate) modules: Vec<Module>,
}

#[derive(Default)]
pub(crate) struct Module {
    /// Such as `crate::link::dial`.
    pub(crate) name: String,
    pub(crate) file: PathBuf,
    pub(crate) parent: Option<ModuleId>,
    pub(crate) children: BTreeMap<String, ModuleId>,
    pub(crate) items: Vec<Item>,
    pub(crate) uses: Vec<Use>,
    /// The paths in the code, outside `use` declarations.
    pub(crate) paths: Vec<SourcePath>,
}

/// A type, function, constant or macro that a module defines.
pub(crate) struct Item {
    pub(crate) name: String,
    pub(crate) public: bool,
}

/// One leaf of a `use` declaration.
pub(crate) struct Use {
    pub(crate) path: SourcePath,
    /// The name that it brings into scope. A glob has none.
    pub(crate) name: Option<String>,
    pub(crate) public: bool,
}

pub(crate) struct SourcePath {
    pub(crate) segments: Vec<String>,
    pub(crate) line: usize,
}

impl Tree {
    /// The modules from the root down to `module`. Inline modules are left out, because they count as their file.
    pub(crate) fn files_down_to(&self, module: ModuleId) -> Vec<ModuleId> {
        let mut chain: Vec<_> = self.ancestors(module).collect();
        chain.reverse();
        chain.dedup_by_key(|id| &self.modules[*id].file);
        chain
    }

    /// Whether `module` is `outer` or one of its descendants.
    pub(crate) fn is_within(&self, module: ModuleId, outer: ModuleId) -> bool {
        self.ancestors(module).any(|ancestor| ancestor == outer)
    }

    fn ancestors(&self, module: ModuleId) -> impl Iterator<Item = ModuleId> {
        std::iter::successors(Some(module), |id| self.modules[*id].parent)
    }
}
