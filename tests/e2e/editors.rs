//! Real editors, headless, with the set-ups exactly as the manual gives them.

use crate::support::*;

/// A folder with a stale test, and the manual's block in `language` as the file `setup`.
fn with_setup(language: &str) -> World {
    let block = code_block(include_str!("../../docs/editors.md"), &format!("{language}\n"));
    let world = World::with(&[("a.ll", &fresh(2)), (&format!("../setup.{language}"), block)]);
    world.commit();
    world
}

#[test]
fn neovim_regenerates_on_save() {
    let world = with_setup("lua");
    // A first save may come before the server is up.
    let save = "function() vim.cmd([[write]]) return vim.fn.search([[leal 3]]) > 0 end";
    let steps =
        format!("'+%s/%x, 2/%x, 3/' '+lua assert(vim.wait(60000, {save}, 500))' +write +quit!");
    world.sh(&format!("nvim --headless -n -u ../setup.lua a.ll {steps} </dev/null")).exits(0);
    assert_eq!(world.read("a.ll"), fresh(3));
}

#[test]
fn neovim_gets_the_checks_of_a_large_test_after_one_save() {
    let world = with_setup("lua");
    world.write("a[1].ll", slow());
    let steps = [
        "+lua assert(vim.wait(60000, function() local _, client = next(vim.lsp.buf_get_clients()) return client and client.initialized end))",
        "+write",
        "+lua assert(vim.wait(60000, function() return vim.fn.search([[leal 3]]) > 0 end))",
        "+write",
        "+quit!",
    ];
    let mut neovim = world.command("nvim");
    neovim.args(["--headless", "-n", "-u", "../setup.lua", "a[1].ll"]).args(steps);
    Ran::of(neovim.spawn().unwrap()).exits(0);
    assert!(world.read("a[1].ll").contains("; CHECK-LABEL: f3999:"));
}

#[test]
fn emacs_regenerates_on_save() {
    let world = with_setup("elisp");
    let steps = r#"(progn (package-initialize) (load (expand-file-name "../setup.elisp")) (find-file "a.ll")
        (run-hooks 'post-command-hook)
        (with-timeout (60 (error "no server")) (while (not (eglot-managed-p)) (accept-process-output nil 0.05)))
        (search-forward "%x, 2") (replace-match "%x, 3") (save-buffer)
        (with-timeout (30 (error "no edit"))
          (while (not (string-match-p "leal 3" (buffer-string))) (accept-process-output nil 0.05)))
        (save-buffer))"#;
    Ran::of(world.command("emacs").args(["--batch", "--eval", steps]).spawn().unwrap()).exits(0);
    assert_eq!(world.read("a.ll"), fresh(3));
}

#[test]
fn vim_filters_on_save_and_keeps_a_text_that_fails() {
    let world = with_setup("vim");
    let save = |edit: &str| {
        world.sh(&format!("vim -Nesn -u ../setup.vim a.ll '+%s/{edit}/' +write +quit! </dev/null"))
    };
    save("%x, 2/%x, 3");
    assert_eq!(world.read("a.ll"), fresh(3));
    save("= add/= bad");
    assert_eq!(world.read("a.ll"), fresh(3).replace("= add", "= bad"));
}

#[test]
fn the_pre_commit_hooks_touch_only_generated_tests() {
    let hooks = include_str!("../../.pre-commit-hooks.yaml");
    let entries: Vec<_> =
        hooks.lines().filter_map(|line| line.trim().strip_prefix("entry: mirctl ")).collect();
    let new = format!("{RUN}{}", function("plus", 2));
    let world =
        World::with(&[("a.ll", &stale(2)), ("hand.ll", &hand_written("leal")), ("input.ll", &new)]);
    let statuses: Vec<_> = entries
        .iter()
        .map(|entry| world.statuses(&format!("{entry} a.ll hand.ll input.ll")))
        .collect();
    assert_eq!(
        statuses,
        ["a.ll stale", "a.ll updated"]
            .map(|first| format!("{first}, hand.ll skipped, input.ll skipped"))
    );
}
