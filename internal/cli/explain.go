package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flakekit/flakekit/docs"
)

func newExplain() *cobra.Command {
	return &cobra.Command{
		Use:     "explain CAUSE",
		Short:   "Say what a finding's cause means, with an example and its fix",
		Example: "  flakekit explain early-action",
		Args:    operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var causes []string
			for _, section := range strings.Split(strings.ReplaceAll(docs.Causes, "\r\n", "\n"), "\n## ")[1:] {
				cause, text, _ := strings.Cut(section, "\n")
				if strings.EqualFold(cause, strings.TrimSpace(args[0])) {
					_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s\n\n%s\n", cause, strings.TrimSpace(text))
					return err
				}
				causes = append(causes, cause)
			}
			return fmt.Errorf("there is no cause %q: name one of %s", args[0], strings.Join(causes, ", "))
		},
	}
}
