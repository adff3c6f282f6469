import js from "@eslint/js";

// A mod has no Node or browser globals, so none are declared.
export default [js.configs.recommended, { rules: { eqeqeq: "error", "prefer-const": "error" } }];
