//! `--junit`: a report in JUnit's XML format, with a test case for each file.

use std::io::{self, Write};

use mirctl_proto::{FileStatus, Report};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{located, printable};
use crate::paths::Namer;

/// Replaces the characters that XML does not allow.
fn xml_text(text: &str) -> String {
    printable(text).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
}

fn test_case(report: &Report, namer: &Namer) -> TestCase {
    let mut status = match report.status() {
        FileStatus::Skipped | FileStatus::Unsupported => TestCaseStatus::skipped(),
        status if status.is_finding() => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ => TestCaseStatus::success(),
    };
    let reasons = report.diagnostics.iter().map(|found| located(&report.path, found, "", namer));
    let dump = (!report.dump.is_empty()).then(|| format!("FileCheck's input:\n{}", report.dump));
    let reasons = xml_text(&reasons.chain(dump).collect::<Vec<_>>().join("\n"));
    status.set_message(reasons.lines().next().unwrap_or_default()).set_description(&reasons);

    let path = namer.name(&report.path);
    let name = xml_text(&path.file_name().unwrap_or_default().to_string_lossy());
    let mut case = TestCase::new(name, status);
    case.set_classname(xml_text(&path.parent().unwrap_or(path).to_string_lossy()));
    case
}

pub fn write_junit(out: &mut dyn Write, reports: &[Report], namer: &Namer) -> io::Result<()> {
    let mut suite = TestSuite::new("mirctl");
    suite.add_test_cases(reports.iter().map(|report| test_case(report, namer)));
    quick_junit::Report::new("mirctl")
        .add_test_suite(suite)
        .serialize(out)
        .map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use mirctl_proto::Diagnostic;

    use super::*;

    #[test]
    fn each_file_is_a_case_with_its_reasons_as_text() {
        let report = |name: &str, status: FileStatus, message: &str| Report {
            path: format!("/my tests/{name}").into(),
            status: status.into(),
            diagnostics: vec![Diagnostic {
                line: Some(2),
                is_error: true,
                message: message.into(),
            }],
            ..Default::default()
        };
        let reports = [
            report("a<&>.ll", FileStatus::Fail, "\"]]>\x1b[0m\u{FFFF}\n\tmore"),
            report("b.ll", FileStatus::Unsupported, "no target"),
            report("c.ll", FileStatus::Pass, "a warning"),
        ];
        let mut xml = Vec::new();
        write_junit(&mut xml, &reports, &Namer::like(&["/".into()])).unwrap();
        let xml = String::from_utf8(xml).unwrap();
        let reason = "/my tests/a&lt;&amp;&gt;.ll:2: &quot;]]&gt;\u{FFFD}[0m\u{FFFD}";
        for part in [
            r#"<testsuite name="mirctl" tests="3" skipped="1" errors="0" failures="1">"#,
            r#"<testcase name="a&lt;&amp;&gt;.ll" classname="/my tests""#,
            &format!("<failure message=\"{reason}\">{reason}\n"),
            "more</failure>",
            r#"<skipped message="/my tests/b.ll:2: no target">"#,
        ] {
            assert!(xml.contains(part), "no {part} in {xml}");
        }
        assert!(!xml.contains("a warning"));
    }
}
