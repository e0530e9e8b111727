#![cfg(test)]

use std::path::Path;

use mirctl_runline::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn features() -> Features {
    let mut features = Features::default();
    features.set("x86-registered-target", true);
    features.set("target=x86_64-pc-linux-gnu", true);
    features.set("asserts", false);
    features
}

fn script(text: &str) -> Result<Script, Error> {
    let configured = [("%llc".into(), "llc".into()), ("%llc_dwarf".into(), "llc -g".into())];
    Script::parse(text.as_bytes(), &features(), &configured)
}

fn words(command: &Command) -> Vec<String> {
    let paths = Paths {
        test: Path::new("/a b/$x;.ll"),
        folder: Path::new("/a b"),
        temporary: Path::new("tmp"),
        tools: Path::new("/my bin"),
    };
    command.words.iter().map(|word| word.resolve(&paths).into_string().unwrap()).collect()
}

#[test]
fn run_lines_are_joined_and_expanded() {
    for (text, expected) in [
        ("; RUN: a \\\r\n; RUN:  b\r\n; RUN: c", vec![(1, "a   b"), (3, "c")]),
        ("; RUN: a\n; END.\n; RUN: b\n", vec![(1, "a")]),
        (
            "; DEFINE: %{x} = 1\n; DEFINE: %{y} = f \\\n; DEFINE: %{x}\n; RUN: %{y}\n; REDEFINE: %{x} = 2\n; RUN: %{y}",
            vec![(4, "f 1"), (6, "f 2")],
        ),
        ("; RUN: %if asserts %{a%} %else %{%if true %{b%}%} %%if", vec![(1, "b %%if")]),
        ("; RUN: %llc_dwarf %s | %llc", vec![(1, "llc -g %s | llc")]),
    ] {
        let lines = script(text).unwrap().run_lines;
        assert_eq!(
            lines.iter().map(|run| (run.line, run.text.as_str())).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn bad_directives_name_their_line() {
    let doubling: String =
        (1..40).map(|n| format!("DEFINE: %{{a{n}}} = %{{a{0}}}%{{a{0}}}\n", n - 1)).collect();
    for (text, line, cause) in [
        ("\n; RUN: a \\\n".to_owned(), 2, "nothing continues"),
        ("; REDEFINE: %{x} = 1".to_owned(), 1, "not defined"),
        ("; RUN: %if asserts %{ a".to_owned(), 1, "malformed %if"),
        ("; REQUIRES: a &&".to_owned(), 1, "not a feature expression"),
        (format!("RUN: {}", "%if true %{".repeat(100)), 1, "nested"),
        (format!("{doubling}RUN: %{{a39}}"), 40, "KiB"),
        ("RUN: a\n".repeat(MAX_RUN_LINES + 1), MAX_RUN_LINES + 1, "split the test"),
    ] {
        let error = script(&text).unwrap_err();
        assert!(error.line == line && error.message.contains(cause), "{error:?}");
    }
}

#[test]
fn an_undecided_feature_matters_only_where_it_changes_the_answer() {
    let unknown = Truth::Unknown("zlib".into());
    for (expression, truth) in [
        ("x86-registered-target && !asserts", Truth::Known(true)),
        ("arm-registered-target || (asserts)", Truth::Known(false)),
        ("target={{.*}}-linux{{.*}}", Truth::Known(true)),
        ("target={{arm.*}}", Truth::Known(false)),
        ("zlib && asserts", Truth::Known(false)),
        ("zlib || !asserts", Truth::Known(true)),
        ("!zlib", unknown),
    ] {
        assert_eq!(features().evaluate(expression), Ok(truth), "{expression}");
    }
    let unsupported = Availability::Unsupported { line: 1, directive: "REQUIRES: asserts".into() };
    assert_eq!(script("REQUIRES: zlib, asserts").unwrap().availability, unsupported);
    assert_eq!(script("XFAIL: zlib, *").unwrap().expected_to_fail, Truth::Known(true));
}

#[test]
fn paths_stay_one_argument() {
    let list = CommandList::parse(
        r#"sed 's/a|b/%%/' "x\"\n"y\ z %s %S/in %t1.o -D=%{s:basename} 2>&1|not a&&b"#,
    )
    .unwrap();
    let [sed, not] = &list.pipelines[0].commands[..] else { panic!("{list:?}") };
    assert_eq!(
        words(sed),
        ["sed", "s/a|b/%/", r#"x"\ny z"#, "/a b/$x;.ll", "/a b/in", "tmp1.o", "-D=$x;.ll"]
    );
    assert_eq!(sed.redirects, [Redirect::Join(Stream::Error)]);
    assert_eq!(words(not), ["not", "a"]);
    assert_eq!(list.pipelines[1].connector, Connector::OnSuccess);
}

#[test]
fn names_from_a_lit_cfg_are_noticed() {
    for (line, name) in [
        ("\"%python\" x.py", Some("%python")),
        ("llc -load a%shlibext", Some("%shlibext")),
        ("llc -mtriple=%target_triple", Some("%target_triple")),
        ("%{run} a", Some("%{run}")),
        ("grep '%eax' %tout %s.in 5%", None),
    ] {
        assert_eq!(CommandList::parse(line).unwrap().undefined_substitution(), name);
    }
}

#[test]
fn broken_shell_text_is_an_error() {
    for line in ["a |", "| a", "a && ", "a 'b", "a >", "a & b", "a << b"] {
        assert!(CommandList::parse(line).is_err(), "{line}");
    }
}

#[test]
fn only_the_target_test_of_a_local_config_is_understood() {
    for python in [
        "if not \"X86\" in config.root.targets:\n    config.unsupported = True\n",
        "# x\r\nif 'X86' not in targets:\r\n\r\n\tconfig.unsupported=True",
    ] {
        assert_eq!(
            LocalConfig::parse(python),
            LocalConfig { targets: vec!["X86".into()], has_other_rules: false }
        );
    }
    assert!(
        LocalConfig::parse("if not config.have_zlib:\n  config.unsupported = True").has_other_rules
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn quoted_text_survives(text in "[^'%]*") {
        let list = CommandList::parse(&format!("echo '{text}'")).unwrap();
        prop_assert_eq!(words(&list.pipelines[0].commands[0]), ["echo", &text]);
    }

    #[test]
    fn any_text_gives_commands_or_a_message(text in r#"(RUN:|DEFINE:|XFAIL:|%if |%\{|%\}|%else|\{\{|\}\}|[\n\\'"|&<>;%()!=/ sté2])*"#) {
        match script(&text) {
            Err(error) => prop_assert!(error.line <= text.lines().count()),
            Ok(script) => for list in script.run_lines.iter().flat_map(|run| CommandList::parse(&run.text)) {
                prop_assert!(list.commands().all(|command| !words(command).is_empty()));
            }
        }
    }
}

#[test]
fn a_configurations_patterns_apply_in_order_and_a_program_keeps_its_name() {
    let patterns = [
        Pattern::new(r"%wrap\((\w+)\)".into(), "$$${1} %{inner}".into()),
        Pattern::new("%{inner}".into(), "%wrap(b)opt".into()),
        Pattern::for_tool("not"),
        Pattern::for_tool("opt"),
    ];
    let substitutions = Substitutions { defined: &[], patterns: &patterns[2..], passes: 1 };
    let text =
        b"\nRUN: not env A=opt opt --test opt -opt opt.ll %(line) \\\nRUN: %(line-1) %(line + 2)";
    let script = Script::parse_with(text, &features(), substitutions).unwrap();
    let list = CommandList::parse(&script.run_lines[0].text).unwrap();
    assert_eq!(
        words(list.commands().next().unwrap()).join(","),
        "not,env,A=/my bin/opt,opt,--test,/my bin/opt,-opt,opt.ll,2,2,5"
    );
    let expand = |passes| {
        let substitutions = Substitutions { defined: &[], patterns: &patterns[..2], passes };
        Script::parse_with(b"RUN: %wrap(a)", &features(), substitutions)
            .unwrap()
            .run_lines
            .remove(0)
            .text
    };
    assert_eq!([expand(1), expand(2)], ["$a %wrap(b)opt", "$a $b %wrap(b)optopt"]);
}
