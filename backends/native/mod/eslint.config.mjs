import js from "@eslint/js";

// A mod has none of Node's globals and few of a browser's, so only the one that it uses is declared.
const languageOptions = { globals: { performance: "readonly" } };

export default [js.configs.recommended, { languageOptions, rules: { eqeqeq: "error", "prefer-const": "error" } }];
