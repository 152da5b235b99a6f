package doctor

// Codes lets the tests hold the manual against the code.
var Codes = codes
