package conflictinjector_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/flakekit/flakekit/conflictinjector"
	"github.com/flakekit/flakekit/internal/testserver"
)

// The conflict is real, so sending the same object again doesn't help.
func Example() {
	ctx, cfg := context.Background(), testserver.Env.Config // your envtest's
	injector := conflictinjector.New()
	defer injector.Close()
	maps := kubernetes.NewForConfigOrDie(injector.Wrap(cfg)).CoreV1().ConfigMaps("default")

	cm, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "example-"}}, metav1.CreateOptions{})
	if err != nil {
		log.Panic(err)
	}
	// In a test, injector.Inject(t, rule) also checks at the end that it fired.
	rule, err := injector.Add(conflictinjector.Rule{Fault: conflictinjector.Conflict(), Resource: "configmaps", Times: 1})
	if err != nil {
		log.Panic(err)
	}
	for range 2 {
		_, err = maps.Update(ctx, cm, metav1.UpdateOptions{})
		fmt.Println("conflict:", apierrors.IsConflict(err))
	}
	fmt.Println("injected:", rule.Fired())
	// Output:
	// conflict: true
	// conflict: true
	// injected: 1
}

func ExampleLostResponse() {
	ctx, cfg := context.Background(), testserver.Env.Config
	injector := conflictinjector.New()
	defer injector.Close()
	namespaces := kubernetes.NewForConfigOrDie(injector.Wrap(cfg)).CoreV1().Namespaces()
	if _, err := injector.Add(conflictinjector.Rule{Fault: conflictinjector.LostResponse(), Times: 1}); err != nil {
		log.Panic(err)
	}

	_, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "example-"}}, metav1.CreateOptions{})
	fmt.Println("failed:", err != nil)
	for _, e := range injector.Events() {
		fmt.Println(e.Fault, e.Outcome, "on", e.Verb, e.Resource)
	}
	// Output:
	// failed: true
	// lost response injected on create namespaces
}

func ExampleInjector_Add() {
	_, err := conflictinjector.New().Add(conflictinjector.Rule{Fault: conflictinjector.Conflict(), Verbs: []conflictinjector.Verb{conflictinjector.VerbCreate}})
	fmt.Println(err)
	// Output:
	// conflictinjector: rule {conflict verbs=create}: this fault can't happen to a create, only to update, patch, apply, delete
}
