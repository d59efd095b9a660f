// What the page uses of highlight.js, which the build adds.
declare const hljs: {
  getLanguage(name: string): object | undefined;
  highlight(language: string, code: string, ignoreIllegals: boolean): { value: string };
};
