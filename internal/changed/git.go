package changed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Diff is the files that differ between a commit and the work tree.
type Diff struct {
	// Base is the commit at which the work branched off.
	Base string
	root string
	// files are absolute. They include those that are new, untracked or gone.
	files []string
}

func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	var complaint bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(out), nil
}

// Since compares the work tree around dir with the last commit that it shares with ref.
func Since(ctx context.Context, dir, ref string) (*Diff, error) {
	root, err := git(ctx, dir, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("--since needs a git checkout: %w", err)
	}
	d := &Diff{root: strings.TrimSuffix(root, "\n")}
	commit, err := git(ctx, d.root, "rev-parse", "--verify", "--quiet", "--end-of-options", ref+"^{commit}")
	if err == nil {
		d.Base, err = git(ctx, d.root, "merge-base", strings.TrimSpace(commit), "HEAD")
	}
	if err != nil {
		return nil, errors.Join(ctx.Err(), d.whatToFetch(ctx, ref, commit != ""))
	}
	d.Base = strings.TrimSpace(d.Base)
	tracked, err := git(ctx, d.root, "diff", "--name-only", "--no-renames", "-z", d.Base, "--")
	if err != nil {
		return nil, err
	}
	untracked, err := git(ctx, d.root, "ls-files", "--others", "--exclude-standard", "-z")
	for name := range strings.SplitSeq(tracked+untracked, "\x00") {
		if name != "" {
			d.files = append(d.files, filepath.Join(d.root, name))
		}
	}
	return d, err
}

func (d *Diff) whatToFetch(ctx context.Context, ref string, known bool) error {
	const inActions = "In GitHub Actions, give actions/checkout fetch-depth: 0"
	branch := strings.TrimPrefix(ref, "origin/")
	shallow, _ := git(ctx, d.root, "rev-parse", "--is-shallow-repository")
	switch {
	case strings.TrimSpace(shallow) == "true":
		return fmt.Errorf("--since %s: this clone is shallow, and doesn't reach back to that. Run git fetch --unshallow origin, and fetch %s too if it is another branch. %s", ref, branch, inActions)
	case !known:
		return fmt.Errorf("--since %s: git doesn't know that ref. If it is a branch, run git fetch origin %s, and give --since origin/%[2]s. %s", ref, branch, inActions)
	}
	return fmt.Errorf("--since %s: it shares no history with HEAD", ref)
}

// before returns a file's text at the base. It is empty for a new file.
func (d *Diff) before(ctx context.Context, path string) string {
	name, _ := filepath.Rel(d.root, path)
	text, _ := git(ctx, d.root, "show", d.Base+":"+filepath.ToSlash(name))
	return text
}
