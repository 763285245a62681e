//! The imports of the source, as `docs/architecture.md` describes them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use testbed::repository;

/// Each may import only those before it.
const LAYERS: [&str; 11] =
    ["time", "words", "thanos", "model", "rules", "status", "core", "k8s", "daemon", "cli", "sim"];

/// A module's path, as in `["rules", "guard"]`.
type ModulePath = Vec<String>;

/// What each module imports outside its tests, by paths from the crate's root.
fn imports() -> BTreeMap<ModulePath, Vec<ModulePath>> {
    let mut texts = BTreeMap::new();
    read_modules(&repository("src"), &[], &mut texts);
    texts.retain(|module, _| !module.contains(&"tests".into()));
    let mut imports = BTreeMap::new();
    for (module, text) in &texts {
        let trees = ["\nuse ", "\npub use ", "\npub(super) use "]
            .into_iter()
            .flat_map(|start| text.split(start).skip(1));
        let paths = trees.flat_map(|rest| flatten(rest.split(';').next().unwrap()));
        let is_child =
            |name: &String| texts.contains_key(&[module.as_slice(), std::slice::from_ref(name)].concat());
        let from_root = |path: ModulePath| match path[0].as_str() {
            "crate" => path[1..].to_vec(),
            "super" => [&module[..module.len() - 1], &path[1..]].concat(),
            _ if is_child(&path[0]) => [module.as_slice(), &path].concat(),
            // Another crate.
            _ => path,
        };
        imports.insert(module.clone(), paths.map(from_root).collect());
    }
    imports
}

fn read_modules(folder: &Path, module: &[String], texts: &mut BTreeMap<ModulePath, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        let child = [module, std::slice::from_ref(&name)].concat();
        match name.as_str() {
            _ if path.is_dir() => read_modules(&path, &child, texts),
            "lib" | "main" => {}
            "mod" => _ = texts.insert(module.to_vec(), fs::read_to_string(path).unwrap()),
            _ => _ = texts.insert(child, fs::read_to_string(path).unwrap()),
        }
    }
}

/// `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn flatten(tree: &str) -> Vec<ModulePath> {
    let (mut paths, mut prefixes) = (Vec::new(), vec![Vec::new()]);
    for part in format!("{tree},").split_inclusive(['{', '}', ',']) {
        let words = part.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let words: ModulePath = words.map(Into::into).collect();
        let path = [prefixes.last().unwrap().as_slice(), &words].concat();
        if part.ends_with('{') {
            prefixes.push(path);
        } else if !words.is_empty() {
            paths.push(path);
        }
        if part.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}

/// The module that defines what `path` names, unless that is in another crate.
fn definer(path: &[String], imports: &BTreeMap<ModulePath, Vec<ModulePath>>) -> Option<ModulePath> {
    let length = (1..=path.len()).rfind(|&length| imports.contains_key(&path[..length]))?;
    match imports[&path[..length]].iter().find(|import| import.last() == path.get(length)) {
        Some(reexport) => definer(reexport, imports),
        None => Some(path[..length].to_vec()),
    }
}

#[test]
fn no_file_imports_in_a_circle() {
    let imports = imports();
    let mut left = BTreeMap::new();
    for (module, paths) in &imports {
        let needed: BTreeSet<_> = paths.iter().filter_map(|path| definer(path, &imports)).collect();
        left.insert(module.clone(), needed);
    }
    assert!(
        left[&["core", "step"].map(String::from)[..]].contains(&["core", "caches"].map(String::from)[..])
    );
    while let Some(free) =
        left.keys().find(|module| left[*module].iter().all(|needed| !left.contains_key(needed)))
    {
        left.remove(&free.clone());
    }
    assert!(left.is_empty(), "these are in a circle, or import one: {:?}", left.keys());
}

#[test]
fn a_folder_imports_only_those_before_it_and_nothing_that_decides_imports_tokio() {
    let layer = |name: &str| LAYERS.iter().position(|layer| *layer == name);
    for (module, paths) in imports() {
        for path in paths {
            assert!(layer(&path[0]) <= layer(&module[0]), "{module:?} imports {path:?}");
            let decides = ["rules", "status", "core"].contains(&module[0].as_str());
            assert!(
                !(decides && ["kube", "tokio"].contains(&path[0].as_str())),
                "{module:?} imports {path:?}"
            );
        }
    }
}

#[test]
fn every_file_that_the_architecture_names_exists() {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let files: Vec<_> =
        page.split('`').filter(|words| words.ends_with(".rs") && words.contains('/')).collect();
    assert!(files.len() > 20);
    for file in files {
        assert!(repository("src").join(file).exists(), "{file}");
    }
}
