// Package docs keeps the manual in step with the code. Pages about one package are tested there.
package docs
