// Package docs holds the pages of the manual that the flakekit command prints. It is no part of flakekit's API.
package docs

import _ "embed" // for the directive

// Causes has a section for each cause, headed by its name.
//
//go:embed causes.md
var Causes string
