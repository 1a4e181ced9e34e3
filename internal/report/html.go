package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"os"
	"strings"

	"github.com/flakekit/flakekit/internal/result"
)

// These keep the page quick to open, whatever the campaign.
const (
	gridColumns = 200
	gridRows    = 200
	htmlPassing = 5000
	htmlLogs    = 100 // groups whose log is in the page
	excerptSize = 96 << 10
)

//go:embed report.html.tmpl
var pageSource string

var page = template.Must(template.New("report").Funcs(template.FuncMap{
	"status": status, "how": how, "groupTitle": groupTitle, "groupRate": groupRate, "example": example, "unrecovered": unrecovered,
	"huntCoverage": huntCoverage, "unconfirmedText": unconfirmedText, "unconfirmedLabel": unconfirmedLabel,
	"details": details, "chaseDetails": chaseDetails, "gateDetails": gateDetails, "findingLabel": findingLabel, "huntHeadline": huntHeadline, "huntEffort": huntEffort,
	"spans": spans, "nextLine": nextLine, "verdictWords": verdictWords,
	"class":   func(status string) string { return strings.Fields(status)[0] },
	"percent": func(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) },
	"width":   func(i result.Interval) float64 { return i.High - i.Low },
}).Parse(pageSource))

type pageData struct {
	*result.Report
	Status, Subject, Effort string
	Failed, Passed          []result.Test
	Unlisted                int
	Grid                    []gridRow
	PerCell                 int
	Logs                    map[string]string
}

type gridRow struct {
	Name  string
	Cells []gridCell
}

type gridCell struct{ Class, Title string }

// HTML writes one page that needs no other file, and has no script.
func HTML(w io.Writer, r *result.Report) error {
	failed, passed := byFailures(r)
	data := pageData{
		Report: r, Status: suiteStatus(r), Subject: subject(r), Effort: effort(r),
		Failed: first(failed, htmlPassing), Passed: first(passed, htmlPassing), Logs: map[string]string{},
	}
	data.Unlisted = len(r.Tests) - len(data.Failed) - len(data.Passed)

	var runs []int // those with a result; a shard has only some
	for i, letter := range []byte(r.History) {
		if letter != '-' {
			runs = append(runs, i)
		}
	}
	data.PerCell = (len(runs) + gridColumns - 1) / gridColumns
	if len(runs) > 0 {
		data.Grid = append(data.Grid, gridRow{"whole run", cells(r.History, runs, data.PerCell)})
		for _, t := range first(failed, gridRows) {
			data.Grid = append(data.Grid, gridRow{t.Name, cells(t.History, runs, data.PerCell)})
		}
	}
	for _, g := range first(r.Groups, htmlLogs) {
		data.Logs[g.ID] = excerpt(r.Dir, example(g).Log)
	}
	for _, f := range first(r.Findings, htmlLogs) {
		data.Logs[f.ID] = excerpt(r.Dir, f.Log)
	}
	return page.Execute(w, data)
}

type span struct {
	Text string
	Code bool
}

// spans splits advice at the backquotes around its code.
func spans(advice string) (all []span) {
	for i, text := range strings.Split(advice, "`") {
		all = append(all, span{text, i%2 == 1})
	}
	return all
}

func cells(history string, runs []int, perCell int) []gridCell {
	var row []gridCell
	for ; len(runs) > 0; runs = runs[min(perCell, len(runs)):] {
		these, cell := first(runs, perCell), gridCell{"n", "didn't run"}
		for _, run := range these {
			if run < len(history) && history[run] == 'F' {
				cell = gridCell{"f", "failed"}
			} else if run < len(history) && history[run] == '.' && cell.Class == "n" {
				cell = gridCell{"p", "passed"}
			}
		}
		span := fmt.Sprint("run ", these[0]+1)
		if len(these) > 1 {
			span = fmt.Sprint("runs ", these[0]+1, " to ", these[len(these)-1]+1)
		}
		row = append(row, gridCell{cell.Class, span + ": " + cell.Title})
	}
	return row
}

// excerpt returns the start and end of a log. It reads nothing outside dir,
// whatever a report.json from elsewhere names.
func excerpt(dir, name string) string {
	file, err := os.OpenInRoot(dir, name)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, 8<<20))
	text := string(data)
	if cut := len(text) - excerptSize; cut > 0 {
		text = fmt.Sprintf("%s\n[%d bytes left out here; see %s]\n%s", text[:excerptSize/4], cut, name, text[cut+excerptSize/4:])
	}
	return strings.ToValidUTF8(decoration.ReplaceAllString(text, ""), "\uFFFD")
}
